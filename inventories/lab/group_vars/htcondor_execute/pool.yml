---
cgroups_groups:
  batch: {memory_max: 90%}
# More CPUs than a small machine has, so that there is something to fragment.
htcondor_knobs: {NUM_CPUS: 8}
htcondor_attributes: {Rack: r12, HasScratch: true}

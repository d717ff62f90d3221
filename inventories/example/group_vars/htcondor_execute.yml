---
cgroups_groups:
  batch: {memory_max: 90%}
cpusets_system: {cores: 1}
htcondor_attributes: {Rack: r12, HasScratch: true}
htcondor_health_checks:
  scratch: {command: test -w /var/tmp, period: 1m}
oomwatch_policies:
  batch/condor: {soft: 1.25, hard: 2, grace: 30s}

---
htcondor_gpus: true
htcondor_start:
  gpu_jobs_only: TARGET.RequestGpus >= 1

# This replaces the whole mapping of htcondor_execute.yml, so it repeats those keys.
htcondor_attributes: {Rack: r12, HasScratch: true, HasNvlink: true}

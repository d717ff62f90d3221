---
htcondor_gpus: true
htcondor_start:
  gpu_jobs_only: TARGET.RequestGpus >= 1

---
oomwatch_policies:
  batch/condor: {soft: 1.25, hard: 2, grace: 10s}

---
scenario:
  name: htcondor

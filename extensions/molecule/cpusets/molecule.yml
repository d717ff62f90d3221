---
scenario:
  name: cpusets

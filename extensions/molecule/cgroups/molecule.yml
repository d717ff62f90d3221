---
scenario:
  name: cgroups

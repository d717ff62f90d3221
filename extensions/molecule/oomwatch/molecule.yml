---
scenario:
  name: oomwatch

---
scenario:
  name: defrag

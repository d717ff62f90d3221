---
drmaa_master: ge
drmaa_queue: all.q
drmaa_users: [alice]
drmaa_categories:
  wide: {cores: 4, memory: 2G}

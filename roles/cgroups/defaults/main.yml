---
cgroups_state: present
cgroups_groups: {}
cgroups_purge: false
cgroups_force: false

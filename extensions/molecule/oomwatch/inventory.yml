---
all:
  vars:
    scenario_hosts: [ep1]
    scenario_roles: [cgroups, oomwatch]
    cgroups_groups:
      batch/tasks: {memory_max: 512M}
    oomwatch_policies:
      batch/tasks: {soft: 50%, hard: 0.98, grace: 30 s}

---
all:
  vars:
    scenario_hosts: [ep1]
    scenario_roles: [cgroups]
    cgroups_groups:
      batch: {memory_max: 90%}
      batch/tasks: {owner: alice, memory_max: 1.5g, cpu_weight: 50, cpus: 0}

---
all:
  vars:
    scenario_hosts: [ep1]
    scenario_roles: [cpusets]
    cpusets_reservations:
      cache: {cores: 1}

---
all:
  vars:
    scenario_hosts: [ge, "submit:drmaa_submit"]
    scenario_roles: "{{ ['drmaa'] if 'drmaa_submit' in group_names else [] }}"
    drmaa_master: ge
    drmaa_queue: short.q
    drmaa_users: [alice]
    drmaa_deadline: 5m

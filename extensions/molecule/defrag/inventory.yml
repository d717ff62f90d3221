---
all:
  vars:
    scenario_hosts: ["cm:htcondor_manager,htcondor_submit,htcondor_execute:condor"]
    scenario_roles: [htcondor, defrag]
    defrag_interval: 2s
    defrag_max_draining: 10%
    defrag_token: not.a.token

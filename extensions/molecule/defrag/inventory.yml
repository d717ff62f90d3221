---
all:
  vars:
    scenario_hosts: ["cm:htcondor_manager,htcondor_submit,htcondor_execute:condor"]
    scenario_roles: [htcondor, defrag]
    defrag_interval: 2s
    defrag_max_draining: 10%
    # Well formed, and signed by nobody.
    defrag_token: "{{ {'alg': 'HS256'} | to_json | b64encode }}.{{ {'sub': 'defrag@cm'} | to_json | b64encode }}.AAAA"

---
- name: Converge the agent and the startd policy
  paddock.batch.defrag:
    state: "{{ defrag_state }}"
    agent: "{{ true if defrag_agent is none and 'htcondor_manager' in group_names else defrag_agent }}"
    policy: "{{ true if defrag_policy is none and 'htcondor_execute' in group_names else defrag_policy }}"
    # The token can mark every node, so it is not even sent to one that only runs jobs.
    token: >-
      {{ defrag_token if 'htcondor_manager' in group_names or 'htcondor_execute' not in group_names
         or defrag_agent is truthy(convert_bool=true) else '' }}
    settings:
      observe_only: "{{ defrag_observe_only }}"
      interval: "{{ defrag_interval }}"
      max_draining: "{{ defrag_max_draining }}"
      max_large_share: "{{ defrag_max_large_share }}"
      waste_budget: "{{ defrag_waste_budget }}"
      wait_price: "{{ defrag_wait_price }}"
      hold: "{{ defrag_hold }}"
      stall: "{{ defrag_stall }}"
      min_cpus: "{{ defrag_min_cpus }}"
      constraint: "{{ defrag_constraint }}"
      inhibit_file: "{{ defrag_inhibit_file }}"
  register: defrag_result
  tags: [defrag]

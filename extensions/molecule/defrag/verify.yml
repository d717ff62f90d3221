---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Wait until the planner sees the node with its policy
      ansible.builtin.command:
        cmd: paddock defrag plan --json
      register: plan
      changed_when: false
      until: plan.rc == 0 and (plan.stdout | from_json).nodes | map(attribute='why') | list == ['no large job is waiting']
      retries: 120
      delay: 1

    - name: Wait until the agent has seen it too
      ansible.builtin.wait_for:
        path: /var/lib/paddock/metrics/defrag.prom
        search_regex: nodes.action="skip". 1

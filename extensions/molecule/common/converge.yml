---
- name: Converge
  hosts: all
  gather_facts: false
  tasks:
    - name: Apply the scenario's roles
      ansible.builtin.include_role:
        name: paddock.batch.{{ scenario_role }}
      loop: "{{ scenario_roles }}"
      loop_control:
        loop_var: scenario_role

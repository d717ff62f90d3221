---
- name: Create
  hosts: localhost
  gather_facts: false
  vars_files: [lab.yml]
  tasks:
    - name: Start the scenario's hosts
      ansible.builtin.command:
        argv: "{{ lab_command + ['up'] + scenario_hosts }}"
        chdir: "{{ lab_checkout }}"
      changed_when: true

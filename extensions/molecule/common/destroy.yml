---
- name: Destroy
  hosts: localhost
  gather_facts: false
  vars_files: [lab.yml]
  tasks:
    - name: Remove the scenario's hosts
      ansible.builtin.command:
        argv: "{{ lab_command + ['down'] }}"
        chdir: "{{ lab_checkout }}"
      changed_when: true

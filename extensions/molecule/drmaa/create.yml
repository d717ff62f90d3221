---
- name: Create the hosts
  ansible.builtin.import_playbook: ../common/create.yml

- name: Start Grid Engine
  hosts: localhost
  gather_facts: false
  vars_files: [../common/lab.yml]
  tasks:
    - name: Install the master
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.lab.grid, molecule-drmaa]
        chdir: "{{ lab_checkout }}"
      changed_when: true

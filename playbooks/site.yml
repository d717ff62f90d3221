---
- name: Apply Paddock
  hosts: ~(htcondor_(manager|submit|execute)|drmaa_submit)$
  gather_facts: false
  become: true
  tasks:
    - name: Apply the roles
      ansible.builtin.import_tasks: tasks/roles.yml

- name: Refuse an empty inventory
  ansible.builtin.import_playbook: plays/empty_inventory.yml

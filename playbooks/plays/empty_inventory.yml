---
# Ansible passes a playbook that matches no host.
- name: Refuse an inventory with none of Paddock's hosts
  hosts: "{{ '!all' if query('ansible.builtin.inventory_hostnames', farm) else 'localhost' }}"
  gather_facts: false
  vars:
    farm: ~(htcondor_(manager|submit|execute)|drmaa_submit)$
  tasks:
    - name: Say that nothing was done
      ansible.builtin.fail:
        msg: No host is in htcondor_manager, htcondor_submit, htcondor_execute or drmaa_submit. Check the inventory (-i).
      tags: [always]

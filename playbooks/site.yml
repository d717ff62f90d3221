---
- name: Apply Paddock
  hosts: ~(htcondor_(manager|submit|execute)|drmaa_submit)$
  gather_facts: false
  become: true
  tasks:
    - name: Apply the role cgroups
      ansible.builtin.include_role:
        name: paddock.batch.cgroups
      when: "'htcondor_execute' in group_names"

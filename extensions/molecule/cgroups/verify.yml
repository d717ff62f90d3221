---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Read the groups
      paddock.batch.cgroup_info:
      register: host

    - name: Compare them with the declaration
      ansible.builtin.assert:
        that:
          - host.groups | list | sort == ['batch', 'batch/condor', 'batch/shared', 'batch/tasks']
          - (host.groups.batch.limits.memory_max / host.topology.memory_bytes) | round(3) == 0.9
          - host.groups['batch/tasks'].limits.memory_max == 1610612736
          - host.groups['batch/tasks'].limits.cpu_weight == 50
          - host.groups['batch/tasks'].limits.cpus == '0'

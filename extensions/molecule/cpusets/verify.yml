---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Ask a task in each pool for its CPUs
      ansible.builtin.command:
        cmd: paddock run {{ item }} -- sed -n "s/^Cpus_allowed_list:.//p" /proc/self/status
      loop: [--reservation=cache, --parent=batch/shared]
      register: answers
      changed_when: false

    - name: Compare them
      vars:
        pools: "{{ answers.results | map(attribute='stdout') | map('paddock.batch.cpulist_ids') | list }}"
      ansible.builtin.assert:
        that:
          - pools[0] | length > 0
          - pools[1] | length > 0
          - pools[0] | intersect(pools[1]) == []

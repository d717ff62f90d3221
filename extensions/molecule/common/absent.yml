---
- name: Remove the scenario's roles
  hosts: all
  gather_facts: false
  vars:
    cgroups_state: absent
    cpusets_state: absent
    htcondor_state: absent
    oomwatch_state: absent
    defrag_state: absent
    drmaa_state: absent
  tasks:
    - name: Apply them backwards
      ansible.builtin.include_role:
        name: paddock.batch.{{ scenario_role }}
      loop: "{{ scenario_roles | reverse }}"
      loop_control:
        loop_var: scenario_role

    - name: Look for what is left
      ansible.builtin.command:
        cmd: find /etc /opt /usr/local /sys/fs/cgroup ( -ipath "*paddock*" -o -name "batch*" ) -print
      register: left
      changed_when: false
      failed_when: left.stdout_lines | length > 0

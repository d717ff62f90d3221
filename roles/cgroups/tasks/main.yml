---
- name: Converge the groups
  paddock.batch.cgroup:
    groups: "{{ cgroups_groups if cgroups_state == 'present' else {} }}"
    built_in: "{{ cgroups_state == 'present' }}"
    state: "{{ cgroups_state }}"
    purge: "{{ cgroups_state == 'absent' or cgroups_purge }}"
    force: "{{ cgroups_force }}"
  register: cgroups_result
  tags: [cgroups]

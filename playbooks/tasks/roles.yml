---
# What site applies, and what audit runs in check mode.
- name: Apply the role cgroups
  ansible.builtin.include_role:
    name: paddock.batch.cgroups
  when: "'htcondor_execute' in group_names"

- name: Apply the role htcondor
  ansible.builtin.include_role:
    name: paddock.batch.htcondor
  when: group_names | intersect(['htcondor_manager', 'htcondor_submit', 'htcondor_execute']) | length > 0

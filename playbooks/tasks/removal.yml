---
- name: Remove the role drmaa
  ansible.builtin.include_role:
    name: paddock.batch.drmaa
  when: "'drmaa' in paddock_roles and paddock_absent.drmaa"
  tags: [drmaa]

- name: Remove the role defrag
  ansible.builtin.include_role:
    name: paddock.batch.defrag
  when: "'defrag' in paddock_roles and paddock_absent.defrag"
  tags: [defrag]

- name: Remove the role oomwatch
  ansible.builtin.include_role:
    name: paddock.batch.oomwatch
  when: "'oomwatch' in paddock_roles and paddock_absent.oomwatch"
  tags: [oomwatch]

- name: Remove the role htcondor
  ansible.builtin.include_role:
    name: paddock.batch.htcondor
  when: "'htcondor' in paddock_roles and paddock_absent.htcondor"
  tags: [htcondor]

- name: Remove the role cpusets
  ansible.builtin.include_role:
    name: paddock.batch.cpusets
  when: "'cpusets' in paddock_roles and paddock_absent.cpusets"
  tags: [cpusets]

- name: Remove the role cgroups
  ansible.builtin.include_role:
    name: paddock.batch.cgroups
  when: "'cgroups' in paddock_roles and paddock_absent.cgroups"
  tags: [cgroups]

---
# What site applies, and what audit runs in check mode. One task a role keeps their order when hosts differ.
- name: Converge the host's roles
  vars:
    paddock_roles: >-
      {{ query('ansible.builtin.varnames', '^(cgroups|cpusets|oomwatch|defrag)_') | paddock.batch.site_roles(group_names) }}
    paddock_absent:
      cgroups: "{{ cgroups_state | default('present') == 'absent' }}"
      cpusets: "{{ cpusets_state | default('present') == 'absent' }}"
      htcondor: "{{ htcondor_state | default('present') == 'absent' }}"
      oomwatch: "{{ oomwatch_state | default('present') == 'absent' }}"
      defrag: "{{ defrag_state | default('present') == 'absent' }}"
      drmaa: "{{ drmaa_state | default('present') == 'absent' }}"
  block:
    - name: Remove those that are absent
      ansible.builtin.include_tasks: removal.yml
      when: paddock_absent.values() is any
      tags: [always]

    - name: Apply the role cgroups
      ansible.builtin.include_role:
        name: paddock.batch.cgroups
      when: "'cgroups' in paddock_roles and not paddock_absent.cgroups"
      tags: [cgroups]

    - name: Apply the role cpusets
      ansible.builtin.include_role:
        name: paddock.batch.cpusets
      when: "'cpusets' in paddock_roles and not paddock_absent.cpusets"
      tags: [cpusets]

    - name: Apply the role htcondor
      ansible.builtin.include_role:
        name: paddock.batch.htcondor
      when: "'htcondor' in paddock_roles and not paddock_absent.htcondor"
      tags: [htcondor]

    - name: Apply the role oomwatch
      ansible.builtin.include_role:
        name: paddock.batch.oomwatch
      when: "'oomwatch' in paddock_roles and not paddock_absent.oomwatch"
      tags: [oomwatch]

    - name: Apply the role defrag
      ansible.builtin.include_role:
        name: paddock.batch.defrag
      when: "'defrag' in paddock_roles and not paddock_absent.defrag"
      tags: [defrag]

    - name: Apply the role drmaa
      ansible.builtin.include_role:
        name: paddock.batch.drmaa
      when: "'drmaa' in paddock_roles and not paddock_absent.drmaa"
      tags: [drmaa]

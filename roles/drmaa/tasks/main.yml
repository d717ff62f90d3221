---
- name: Converge
  ansible.builtin.import_tasks: converge.yml
  vars:
    drmaa_final: false
  tags: [drmaa]

- name: Install and register
  ansible.builtin.include_tasks:
    file: steps.yml
    apply:
      tags: [drmaa]
  when: "'steps' in drmaa_result"
  tags: [drmaa]

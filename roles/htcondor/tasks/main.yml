---
- name: Converge
  ansible.builtin.import_tasks: converge.yml
  tags: [htcondor]

- name: Change the package
  ansible.builtin.include_tasks:
    file: "{{ 'install.yml' if 'install' in htcondor_result else 'uninstall.yml' }}"
    apply:
      tags: [htcondor]
  when: "'install' in htcondor_result or 'uninstall' in htcondor_result"
  tags: [htcondor]

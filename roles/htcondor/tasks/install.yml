---
- name: Install HTCondor
  ansible.builtin.include_tasks: "{{ htcondor_result.install.manager }}.yml"

- name: Configure it
  ansible.builtin.include_tasks: converge.yml

- name: Require the declared version
  ansible.builtin.fail:
    msg: The package is installed, but HTCondor's version is {{ htcondor_result.version }}. Check htcondor_version and PATH.
  when: "'install' in htcondor_result"

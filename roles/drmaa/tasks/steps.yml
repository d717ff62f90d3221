---
- name: Install the packages with apt
  ansible.builtin.apt:
    name: "{{ drmaa_result.steps.packages }}"
    update_cache: true
    install_recommends: false
    lock_timeout: 300
  when: drmaa_result.steps.manager | default('') == 'apt'

- name: Install the packages with dnf
  ansible.builtin.dnf:
    name: "{{ drmaa_result.steps.packages }}"
  when: drmaa_result.steps.manager | default('') == 'dnf'

- name: Edit the master's list of submit hosts
  paddock.batch.drmaa_submit_host:
    name: "{{ drmaa_result.steps.registration.name }}"
    engine: "{{ drmaa_result.steps.registration.engine }}"
    state: "{{ drmaa_state }}"
    sge_root: "{{ drmaa_sge_root }}"
    sge_cell: "{{ drmaa_sge_cell }}"
  delegate_to: "{{ drmaa_admin_host or inventory_hostname }}"
  when: "'registration' in drmaa_result.steps"

- name: Finish
  ansible.builtin.import_tasks: converge.yml
  vars:
    drmaa_final: true

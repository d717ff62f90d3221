---
# The release package is what brings the repository's key.
- name: Add the upstream repository and EPEL, which it needs
  ansible.builtin.dnf:
    name: "{{ htcondor_part }}"
    allow_downgrade: true
    disable_gpg_check: "{{ htcondor_part != 'epel-release' }}"
  loop: [epel-release, "{{ htcondor_result.install.repository | default('') }}"]
  loop_control:
    loop_var: htcondor_part
  when: "'repository' in htcondor_result.install"

- name: Install the package
  ansible.builtin.dnf:
    name: "{{ htcondor_result.install.package }}"
    allow_downgrade: true
    enablerepo: "{{ htcondor_result.install.enable | default([]) }}"

---
# Purging the package would delete the spool.
- name: Remove the package
  ansible.builtin.package:
    name: condor
    state: absent
    use: "{{ htcondor_result.uninstall }}"

---
# Purging the package would delete the spool.
- name: Remove the package
  ansible.builtin.package:
    name: "{{ ['condor', 'htcondor-release'] if htcondor_result.uninstall == 'dnf' else 'condor' }}"
    state: absent
    use: "{{ htcondor_result.uninstall }}"

- name: Forget that it was installed
  ansible.builtin.include_tasks: converge.yml

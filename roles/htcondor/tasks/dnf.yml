---
- name: Add the upstream repository
  when: htcondor_result.install.upstream
  block:
    - name: Add EPEL, which has HTCondor's dependencies
      ansible.builtin.dnf:
        name: epel-release

    - name: Write the repository's file
      ansible.builtin.yum_repository:
        name: paddock-htcondor
        description: HTCondor
        baseurl: "{{ htcondor_result.install.url }}"
        gpgkey: "{{ htcondor_result.install.key }}"
        gpgcheck: true
        priority: "90"

- name: Install the package
  ansible.builtin.dnf:
    name: "{{ htcondor_result.install.package }}"
    allow_downgrade: true
    enablerepo: "{{ ['crb*', 'codeready-builder-*-rpms'] if htcondor_result.install.upstream else [] }}"

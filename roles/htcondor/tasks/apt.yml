---
- name: Add the upstream repository
  when: htcondor_result.install.upstream
  block:
    - name: Fetch its key
      ansible.builtin.get_url:
        url: "{{ htcondor_result.install.key }}"
        dest: /etc/apt/keyrings/paddock-htcondor.asc
        force: true
        mode: "0644"

    - name: Write its source
      ansible.builtin.copy:
        dest: /etc/apt/sources.list.d/paddock-htcondor.sources
        content: |
          Types: deb
          URIs: {{ htcondor_result.install.url }}
          Suites: {{ htcondor_result.install.suite }}
          Components: main
          Signed-By: /etc/apt/keyrings/paddock-htcondor.asc
        mode: "0644"

# The package would start HTCondor before it has its keys, and restart it over running jobs.
- name: Install the package
  ansible.builtin.apt:
    name: "{{ htcondor_result.install.package }}"
    update_cache: true
    allow_downgrade: true
    install_recommends: false
    policy_rc_d: 101
    lock_timeout: 300

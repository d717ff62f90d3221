---
- name: Add the upstream repository
  ansible.builtin.get_url:
    url: "{{ htcondor_result.install[htcondor_part] }}"
    dest: "{{ htcondor_result.install[htcondor_part ~ '_file'] }}"
    force: true
    mode: "0644"
  loop: [key, repository]
  loop_control:
    loop_var: htcondor_part
  when: "'repository' in htcondor_result.install"

# The package would start HTCondor before it has its keys, and restart it over running jobs.
- name: Install the package
  ansible.builtin.apt:
    name: "{{ htcondor_result.install.package }}"
    update_cache: true
    allow_downgrade: true
    install_recommends: false
    policy_rc_d: 101
    lock_timeout: 300

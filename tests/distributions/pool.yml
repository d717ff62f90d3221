---
- name: Wait for the host
  hosts: solo
  gather_facts: false
  tasks:
    - name: Wait for SSH
      ansible.builtin.wait_for_connection:

- name: Build the pool
  ansible.builtin.import_playbook: paddock.batch.site

- name: Look for drift
  ansible.builtin.import_playbook: paddock.batch.audit

- name: Run a job
  hosts: solo
  gather_facts: false
  become: true
  become_user: alice
  tasks:
    - name: Have it print its cgroup
      ansible.builtin.command:
        cmd: timeout 300 condor_run -a request_memory=128 cat /proc/self/cgroup
        chdir: /home/alice
      register: job
      changed_when: true
      failed_when: "'batch' not in job.stdout"

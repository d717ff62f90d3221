---
- name: Verify
  hosts: drmaa_submit
  gather_facts: false
  tasks:
    - name: Ask for the host's health
      paddock.batch.drmaa_info:
      register: host
      failed_when: not (host.healthy and host.registered and host.proved)

    - name: Run a job in the default queue
      paddock.batch.drmaa_job:
        user: alice
        command: [sh, -c, test "$QUEUE" = short.q]
        deadline: 5m
      register: job
      failed_when: job.status != 'ran'

---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Run a job as an ordinary user
      ansible.builtin.command:
        cmd: runuser -l alice -c "condor_submit - && condor_wait -wait 240 log && cat out"
        stdin: |
          executable = /bin/echo
          arguments = 42
          output = out
          log = log
          should_transfer_files = yes
          queue
      register: job
      changed_when: false

    - name: Wait for the queue to empty
      ansible.builtin.command:
        cmd: condor_q -allusers -af ClusterId
      register: queue
      until: queue.stdout == ''
      retries: 60
      delay: 1
      changed_when: false

    - name: Read the host's state
      paddock.batch.htcondor_info:
        attributes: [Rack]
      register: host

    - name: Compare it with the declaration
      ansible.builtin.assert:
        that:
          - job.stdout_lines[-1] == '42'
          - host.roles == ['manager', 'submit', 'execute']
          - host.slots[0].TotalSlotCpus == 4
          - host.slots[0].Rack == 'r12'
          - not host.restart_pending

---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Run a task that passes its soft threshold
      ansible.builtin.command:
        cmd: paddock run --parent batch/tasks --memory 128M -- python3 -c "import time; x = b'x' * 80 * 2**20; time.sleep(120)"
      register: task
      changed_when: false
      failed_when: task.rc not in [143, -15]

    - name: Find its record
      ansible.builtin.command:
        cmd: paddock oom list --json
      register: listed
      changed_when: false
      until: listed.stdout | from_json | map(attribute='kind') | list == ['soft']
      retries: 30
      delay: 1

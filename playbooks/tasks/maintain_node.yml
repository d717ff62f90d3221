---
# A node hands out a step only while it is closed and empty.
- name: Maintain the node
  block:
    - name: Drain the node or, with no step left, restart, check and return it
      paddock.batch.htcondor_maintain:
        step: advance

    - name: Upgrade
      when: ansible_facts.paddock_maintain.next == 'upgrade'
      block:
        - name: Find the package manager
          ansible.builtin.setup:
            gather_subset: ["!all", "!min", pkg_mgr]

        - name: Upgrade with apt # noqa: package-latest
          ansible.builtin.apt:
            name: "{{ ansible_facts.paddock_maintain.upgrade }}"
            state: latest
            only_upgrade: "{{ ansible_facts.paddock_maintain.upgrade != ['*'] }}"
            update_cache: true
            lock_timeout: 300
          when: ansible_facts.pkg_mgr == 'apt'

        - name: Upgrade with dnf # noqa: package-latest
          ansible.builtin.dnf:
            name: "{{ ansible_facts.paddock_maintain.upgrade }}"
            state: latest
            update_only: true
            update_cache: true
          when: ansible_facts.pkg_mgr != 'apt'

        - name: Go on after the upgrade
          paddock.batch.htcondor_maintain:
            step: advance
            finished: upgrade

    - name: Run the site's tasks
      when: ansible_facts.paddock_maintain.next == 'tasks'
      block:
        - name: Confirm that the node is still closed, empty and ours before the tasks
          paddock.batch.htcondor_maintain:
            step: advance

        - name: Include the site's tasks
          ansible.builtin.include_tasks: "{{ paddock_survey.tasks }}"

        - name: Run the handlers of roles that they included
          ansible.builtin.meta: flush_handlers

        - name: Go on after the tasks
          paddock.batch.htcondor_maintain:
            step: advance
            finished: tasks

    - name: Reboot
      when: ansible_facts.paddock_maintain.next == 'reboot'
      block:
        - name: Confirm that the node is still closed, empty and ours before the reboot
          paddock.batch.htcondor_maintain:
            step: advance

        - name: Reboot the node
          ansible.builtin.reboot:
            msg: Paddock maintenance
            reboot_timeout: "{{ paddock_survey.reboot_timeout }}"

        - name: Go on after the reboot
          paddock.batch.htcondor_maintain:
            step: advance
            finished: reboot
  rescue:
    # Any user can read the failure in the node's ads, so it has the task's name and not its output.
    - name: Keep the node out, and stop the roll
      paddock.batch.htcondor_maintain:
        step: advance
        failed: the task "{{ ansible_failed_task.name | default(ansible_failed_task.action, true) }}" failed

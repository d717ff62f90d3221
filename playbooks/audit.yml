---
- name: Audit Paddock
  hosts: ~(htcondor_(manager|submit|execute)|drmaa_submit)$
  gather_facts: false
  become: true
  check_mode: true
  diff: true
  # The report needs every host's results, and must be written even if no host answers.
  strategy: linear
  ignore_unreachable: true
  tasks:
    - name: Check the host
      block:
        - name: Read its status
          paddock.batch.status_info:
          register: audit_host
          tags: [always]

        - name: Compare it with its declaration
          ansible.builtin.import_tasks: tasks/roles.yml
          when: audit_host is reachable
      rescue:
        - name: Keep the failure for the report
          ansible.builtin.set_fact:
            audit_failure: "{{ ansible_failed_result }}"
          tags: [always]

    - name: Write the report # noqa: run-once[task]
      paddock.batch.audit_report:
        dest: "{{ audit_dir | default('paddock-audit') }}"
      run_once: true
      register: audit_report
      tags: [always]

    - name: Fail where the host is not as declared
      ansible.builtin.fail:
        msg: "{{ audit_report.failures[inventory_hostname] }}"
      when: inventory_hostname in audit_report.failures
      tags: [always]

- name: Refuse an empty inventory
  ansible.builtin.import_playbook: plays/empty_inventory.yml

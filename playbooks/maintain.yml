---
# See docs/maintenance.md for the variables.
- name: Roll maintenance through the pool
  hosts: htcondor_execute
  gather_facts: false
  become: true
  strategy: linear # noqa: run-once[play]
  tasks:
    - name: Ask each node what it needs
      paddock.batch.htcondor_maintain:
        step: survey
      register: paddock_survey

    - name: Take nodes through, wave by wave
      ansible.builtin.include_tasks: tasks/maintain_wave.yml

    - name: Say where the roll stands
      ansible.builtin.debug:
        msg: "{{ paddock_plan.report }}"
      run_once: true # noqa: run-once[task]

    - name: Fail if it cannot go on
      ansible.builtin.fail:
        msg: "{{ paddock_plan.error }}"
      when: paddock_plan.error | length > 0
      run_once: true # noqa: run-once[task]

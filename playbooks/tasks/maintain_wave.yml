---
- name: Choose the next nodes
  paddock.batch.htcondor_maintain:
    step: plan
  delegate_to: "{{ paddock_survey.coordinator }}"
  run_once: true # noqa: run-once[task]
  register: paddock_plan

- name: Take them as far as they can go
  ansible.builtin.include_tasks: maintain_node.yml
  when: inventory_hostname in paddock_plan.advance

- name: Go on to the next wave
  ansible.builtin.include_tasks: maintain_wave.yml
  when: paddock_plan.advance | length > 0

---
lab_checkout: "{{ playbook_dir }}/../../.."
lab_command:
  - "{{ ansible_playbook_python }}"
  - -m
  - tests.lab
  - --private
  - --name=molecule-{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}
  - --inventory={{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/lab

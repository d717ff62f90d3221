---
# The base of every scenario. A scenario holds its inventory.yml and its verify.yml.
# The prerun would copy the collection into the user's Ansible folder, and hide the checkout.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/lab
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
        - --diff
  playbooks:
    create: ../common/create.yml
    converge: ../common/converge.yml
    side_effect: ../common/absent.yml
    destroy: ../common/destroy.yml
scenario:
  test_sequence: [destroy, create, check, converge, idempotence, verify, side_effect, destroy]

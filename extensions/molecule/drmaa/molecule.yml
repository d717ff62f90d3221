---
scenario:
  name: drmaa
ansible:
  playbooks:
    create: create.yml

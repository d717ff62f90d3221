---
galaxy_info:
  author: The Paddock maintainers
  description: Installs and configures HTCondor.
  license: Apache-2.0
  min_ansible_version: "2.16"

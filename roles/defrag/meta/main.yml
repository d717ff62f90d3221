---
galaxy_info:
  author: The Paddock maintainers
  description: Frees room for large HTCondor jobs.
  license: Apache-2.0
  min_ansible_version: "2.16"

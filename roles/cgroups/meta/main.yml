---
galaxy_info:
  author: The Paddock maintainers
  description: Builds a host's cgroup hierarchy.
  license: Apache-2.0
  min_ansible_version: "2.16"

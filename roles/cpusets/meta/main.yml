---
galaxy_info:
  author: The Paddock maintainers
  description: Splits a host's CPUs into a shared pool and exclusive reservations.
  license: Apache-2.0
  min_ansible_version: "2.16"

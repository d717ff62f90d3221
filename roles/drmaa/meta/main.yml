---
galaxy_info:
  author: The Paddock maintainers
  description: Makes a host a DRMAA submit host, and proves it with a job.
  license: Apache-2.0
  min_ansible_version: "2.16"

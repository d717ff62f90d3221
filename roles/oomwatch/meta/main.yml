---
galaxy_info:
  author: The Paddock maintainers
  description: Explains OOM kills and stops runaway jobs cleanly.
  license: Apache-2.0
  min_ansible_version: "2.16"

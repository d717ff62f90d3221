---
DOCUMENTATION:
  name: cpulist_ids
  short_description: Expand a CPU list into its ids
  description:
    - The result suits the stock filters C(difference), C(intersect), C(union) and C(length).
  author: The Paddock maintainers (!UNKNOWN)
  options:
    _input:
      description: CPU ids, as V(0-3,8), a number, or a list of either.
      type: raw
      required: true

EXAMPLES: |
  threads: "{{ '0-3,8' | paddock.batch.cpulist_ids | length }}"

RETURN:
  _value:
    description: The ids in ascending order, each once.
    type: list

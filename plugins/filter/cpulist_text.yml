---
DOCUMENTATION:
  name: cpulist_text
  short_description: Write CPU ids as the kernel does
  description:
    - Sorts the ids and merges them into ranges.
  author: The Paddock maintainers (!UNKNOWN)
  options:
    _input:
      description: CPU ids, as V(0-3,8), a number, or a list of either.
      type: raw
      required: true

EXAMPLES: |
  isolated: "{{ [3, 1, 2, 8] | paddock.batch.cpulist_text }}"

RETURN:
  _value:
    description: Text such as V(1-3,8).
    type: str

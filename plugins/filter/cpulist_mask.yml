---
DOCUMENTATION:
  name: cpulist_mask
  short_description: Write CPU ids as a hexadecimal mask
  description:
    - This is the form that C(smp_affinity) and C(rps_cpus) take.
  author: The Paddock maintainers (!UNKNOWN)
  options:
    _input:
      description: CPU ids, as V(0-3,8), a number, or a list of either.
      type: raw
      required: true

EXAMPLES: |
  irq_mask: "{{ '0-1' | paddock.batch.cpulist_mask }}"

RETURN:
  _value:
    description: Words of 32 bits with commas between them, such as V(00000001,00000003).
    type: str

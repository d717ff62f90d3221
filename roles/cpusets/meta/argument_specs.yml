---
argument_specs:
  main:
    short_description: Split a host's CPUs into a shared pool and exclusive reservations
    description:
      - Turns cpusets on, also with nothing declared, so that cores can be reserved at run time.
      - Releases the declared reservations that are no longer listed, and leaves those made at run time alone.
    options:
      cpusets_state:
        description: V(absent) gives every process all CPUs again.
        type: str
        choices: [present, absent]
        default: present
      cpusets_parent:
        description: The group whose CPUs are split.
        type: str
        default: batch
      cpusets_system:
        description: The cores that stay outside the parent, as M(paddock.batch.cpuset) takes them.
        type: raw
        default: {}
      cpusets_reservations:
        description: Each reservation's name with its request, as M(paddock.batch.cpuset) takes them.
        type: raw
        default: {}
      cpusets_force:
        description: Turn cpusets off even though reservations that were made at run time exist.
        type: bool
        default: false

---
argument_specs:
  main:
    short_description: Build a host's cgroup hierarchy
    description:
      - Makes the groups C(batch), C(batch/condor) and C(batch/shared) and your own,
        and installs the C(paddock) command.
    options:
      cgroups_state:
        description: V(absent) removes every group that is Paddock's.
        type: str
        choices: [present, absent]
        default: present
      cgroups_groups:
        description: Each group's path with its settings, as M(paddock.batch.cgroup) takes them.
        type: raw
        default: {}
      cgroups_purge:
        description: Remove Paddock's groups that are no longer declared, also those made ad hoc.
        type: bool
        default: false
      cgroups_force:
        description: Kill processes that stand in the way of a lower memory limit or of a removal.
        type: bool
        default: false

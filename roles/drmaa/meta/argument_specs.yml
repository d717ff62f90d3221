---
argument_specs:
  main:
    short_description: Make a host a DRMAA submit host, and prove it with a job
    description:
      - Installs the client, the library and the Python binding, registers the host with its master, and gives
        login shells, cron, SSH commands and services one set of variables. Without root it wires one account.
    options:
      drmaa_state:
        description: V(absent) unregisters the host and removes the settings. Packages stay.
        type: str
        choices: [present, absent]
        default: present
      drmaa_engine:
        description: V(gridengine), V(torque), V(pbs) (OpenPBS or PBS Professional) or V(slurm).
        type: str
        default: gridengine
      drmaa_master:
        description: The master's host name. Empty leaves the client pointing where it does.
        type: str
        default: ""
      drmaa_host_name:
        description: This host's name as the master knows it. By default its fully qualified name.
        type: str
        default: ""
      drmaa_register:
        description: >-
          Keep the host in the master's list of submit hosts. By default, if the admin host is in the inventory.
        type: bool
      drmaa_admin_host:
        description: The inventory host that may change that list. By default the master.
        type: str
      drmaa_packages:
        description: >-
          What to install if the client or the library is missing, in place of the distribution's usual packages.
        type: raw
        default: []
      drmaa_library:
        description: The path of C(libdrmaa.so). By default the engine's usual places are searched.
        type: str
        default: ""
      drmaa_sge_root:
        description: Grid Engine's C(SGE_ROOT). By default C(/var/lib/gridengine), or the account's own value.
        type: str
        default: ""
      drmaa_sge_cell:
        description: Grid Engine's C(SGE_CELL). By default C(default), or the account's own value.
        type: str
        default: ""
      drmaa_queue:
        description: The queue or partition of jobs that name none.
        type: str
        default: ""
      drmaa_categories:
        description: >-
          Job categories by name. Each is a description such as C({cores: 4, memory: 8G}), or native options as text.
        type: raw
        default: {}
      drmaa_parallel_environment:
        description: Grid Engine's parallel environment for jobs with several cores.
        type: str
        default: smp
      drmaa_gpu_resource:
        description: >-
          Grid Engine's consumable for GPUs. Add C(/slot) if it is counted per slot. Without it, GPUs are refused
          there.
        type: str
        default: ""
      drmaa_environment:
        description: Further variables, such as C(SGE_QMASTER_PORT). Every user can read them.
        type: raw
        default: {}
      drmaa_services:
        description: The systemd services that submit jobs. They get the variables and are never restarted.
        type: raw
        default: []
      drmaa_users:
        description: >-
          Users as whom a job is run for proof. With no users and no services, it is whoever logged in, or C(nobody)
          for root.
        type: raw
        default: []
      drmaa_python:
        description: The Python of the proof, such as that of a service's virtual environment. By default Ansible's.
        type: str
        default: ""
      drmaa_prove:
        description: When a job is run for proof. V(changed) is after a change; the others are V(always) and V(never).
        type: str
        default: changed
      drmaa_deadline:
        description: How long that job may take. Then it is cancelled and reported as accepted but not run.
        type: str
        default: 60s

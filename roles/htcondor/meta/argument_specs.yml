---
argument_specs:
  main:
    short_description: Install and configure HTCondor
    description:
      - Makes a host a manager, a submit host, an execute host or any mix of them, with token security.
        It never ends a job.
    options:
      htcondor_state:
        description: >-
          V(absent) stops HTCondor and removes what the role wrote, and the package if the role
          installed it. It refuses while jobs run or wait, and keeps the spool.
        type: str
        choices: [present, absent]
        default: present
      htcondor_roles:
        description: >-
          Any of V(manager), V(submit) and V(execute). By default, those whose C(htcondor_*) group the host is
          in.
        type: raw
        default: []
      htcondor_managers:
        description: >-
          The managers' names or addresses. By default, the C(ansible_host) or else the name of each host in
          C(htcondor_manager).
        type: raw
        default: []
      htcondor_security:
        description: >-
          Whether to set up token security. V(false) leaves keys, tokens and the C(SEC_*) and C(ALLOW_*) knobs
          to other tools. V(keep) goes on with the keys that an earlier run left, and needs no secret.
        type: raw
        default: true
      htcondor_secret:
        description: The pool's one secret, from which all keys are derived. It stays on the controller.
        type: raw
      htcondor_retire_old_keys:
        description: >-
          Stop accepting earlier secrets. A host keeps them while dropping them would cut a running host off.
        type: raw
        default: false
      htcondor_host_name:
        description: >-
          The name in the host's token. By default, its name in the inventory or, if that is not its host
          name, the latter.
        type: str
        default: ""
      htcondor_allow_read:
        description: Who may read the pool's state besides its own hosts, as entries of C(ALLOW_READ).
        type: raw
        default: ["*"]
      htcondor_uid_domain:
        description: >-
          Set it on hosts that share their accounts, so that jobs run as their owners and not as C(nobody).
        type: str
        default: ""
      htcondor_install:
        description: >-
          V(distribution), V(upstream) or V(none). V(auto) is the distribution's package, or upstream's on
          Enterprise Linux, up to Debian 12 and Ubuntu 24.04, and for a pinned version of 24 or later.
        type: str
        default: auto
      htcondor_version:
        description: >-
          The version to install and stay at, such as V(25.0) or V(25.0.3). By default, any that is installed.
        type: raw
        default: ""
      htcondor_mirror:
        description: The address of a copy of the upstream repository, whose source lists point at the copy.
        type: str
        default: ""
      htcondor_firewall:
        description: Whether to open HTCondor's port where firewalld or ufw is on.
        type: raw
        default: true
      htcondor_started:
        description: >-
          Whether to start HTCondor. V(auto) starts it where systemd runs, and so not in an image build.
          V(false) never stops it.
        type: raw
        default: auto
      htcondor_restart:
        description: Whether an idle host restarts HTCondor for a change that needs it. A busy one never does.
        type: raw
        default: true
      htcondor_require_cgroups:
        description: Whether to fail where HTCondor would run jobs without cgroups.
        type: raw
        default: true
      htcondor_slots:
        description: >-
          Slot types, each with C(count), C(partitionable) and its C(cpus), C(memory), C(disk), C(gpus) and
          custom resources. By default, one partitionable slot.
        type: raw
        default: []
      htcondor_gpus:
        description: Whether to discover and offer the host's GPUs.
        type: raw
        default: false
      htcondor_resources:
        description: Custom resources, each a number or a list of ids.
        type: raw
        default: {}
      htcondor_memory_policy:
        description: V(hard), which is HTCondor's default, V(custom) or V(none).
        type: raw
        default: ""
      htcondor_memory_limit:
        description: For the policy V(custom), a job's limit in MiB as an expression.
        type: raw
        default: ""
      htcondor_retirement:
        description: >-
          How long an ordinary job may go on when its slot is wanted back, such as V(3d). By default, without
          limit.
        type: raw
        default: ""
      htcondor_attributes:
        description: >-
          Machine attributes, which keep their YAML type. A mapping with the one key C(expr) is an expression.
        type: raw
        default: {}
      htcondor_health_checks:
        description: >-
          Named checks that gate C(START). Each is a command, or a mapping with C(command), C(period) and
          C(timeout).
        type: raw
        default: {}
      htcondor_start:
        description: >-
          Named clauses, all of which must be true for a job to start, as must the site's own C(START).
        type: raw
        default: {}
      htcondor_knobs:
        description: Any other knobs. They replace the role's.
        type: raw
        default: {}
      htcondor_content:
        description: Raw configuration text, written last.
        type: raw
        default: ""

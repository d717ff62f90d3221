---
argument_specs:
  main:
    short_description: Explain OOM kills, and stop runaway jobs cleanly
    description:
      - Installs C(paddock-oomwatch.service). It records every kernel OOM, and acts only where a policy says so.
    options:
      oomwatch_state:
        description: V(absent) removes the watcher, its history and its HTCondor file.
        type: str
        choices: [present, absent]
        default: present
      oomwatch_policies:
        description:
          - Each group's path with C(soft) and C(hard), which are ratios, C(grace), which is 30s unless given,
            and a C(command) that asks in place of SIGTERM. Nothing is stopped without a policy.
          - V(batch/condor) or V(htcondor) stands for HTCondor's jobs. Their ratios are of the slot's memory and
            at least 1, and C(short) (0.95) is the share of its limit at which a parent runs short.
        type: raw
        default: {}
      oomwatch_watch:
        description:
          - The parents under which OOMs are explained, besides those of the policies and HTCondor's jobs.
        type: raw
        default: [batch]
      oomwatch_protected:
        description:
          - Groups that are never stopped, with all below them. C(*) and C(?) are wildcards.
        type: raw
        default: []
      oomwatch_dry_run:
        description:
          - Record what would be stopped, and stop nothing.
        type: raw
        default: false
      oomwatch_max_kills_per_minute:
        description:
          - The most groups that are stopped in any minute.
        type: raw
        default: 120
      oomwatch_hook:
        description:
          - A shell command, or a program and its arguments as a list, that gets each record on standard input.
        type: raw
        default: ""
      oomwatch_timeout:
        description:
          - How long the hook or a policy's command may run.
        type: raw
        default: 30s
      oomwatch_history:
        description:
          - The most records that are kept.
        type: raw
        default: 1000
      oomwatch_release:
        description:
          - On an access point, release jobs that were held for memory, with C(factor) (2) times their request,
            up to C(max_memory) and at most C(count) (3) times.
            The watcher's own holds first wait for C(delay) (45s), which should exceed the grace.
        type: raw
        default: {}

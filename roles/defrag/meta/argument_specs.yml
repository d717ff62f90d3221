---
argument_specs:
  main:
    short_description: Free room for large HTCondor jobs
    description:
      - Installs the defrag agent on managers and its startd policy on execute hosts, in any HTCondor pool.
    options:
      defrag_state:
        description: V(absent) removes the agent, its records and the policy.
        type: str
        choices: [present, absent]
        default: present
      defrag_agent:
        description: Whether the agent runs here. By default it does in C(htcondor_manager), or beside a negotiator.
        type: raw
      defrag_policy:
        description: Whether the startd policy is here. By default it is in C(htcondor_execute), or beside a startd.
        type: raw
      defrag_token:
        description: An IDTOKEN with READ on the pool and WRITE on its startds, for a pool whose security is not Paddock's.
        type: str
        no_log: true
      defrag_observe_only:
        description: Log and count what would be done, and mark no node.
        type: raw
        default: false
      defrag_interval:
        description: The time between cycles. A mark lapses after ten of them, and at least 20 seconds.
        type: raw
        default: 60s
      defrag_max_draining:
        description: The most nodes that bear a mark at once, or the percentage of the pool's cores that their rooms come to.
        type: raw
        default: 25%
      defrag_max_large_share:
        description: No more room is freed for a shape once jobs that large hold this much of its nodes.
        type: raw
        default: 80%
      defrag_waste_budget:
        description: Core-hours a day. No drain starts that is expected to pass it.
        type: raw
      defrag_wait_price:
        description: The core-hours of waste that are worth one core-hour less of waiting by a large job.
        type: raw
        default: 2
      defrag_hold:
        description: How long freed room waits for its job.
        type: raw
        default: 10m
      defrag_stall:
        description: A drain is given up after this long, or after three times its forecast if that is longer.
        type: raw
        default: 6h
      defrag_min_cpus:
        description: Jobs with fewer CPUs are large only if they want a GPU or four cores' share of memory.
        type: raw
        default: 2
      defrag_constraint:
        description: A ClassAd expression. Only nodes whose partitionable slot satisfies it are marked.
        type: raw
        default: "true"
      defrag_inhibit_file:
        description: While this exists on the host of any agent that does not only observe, all agents end their drains and start none.
        type: raw
        default: /etc/nodrain

---
defrag_state: present
defrag_agent: null
defrag_policy: null
defrag_token: ""
defrag_observe_only: false
defrag_interval: 60s
defrag_max_draining: 25%
defrag_max_large_share: 80%
defrag_waste_budget: null
defrag_wait_price: 2
defrag_hold: 10m
defrag_stall: 6h
defrag_min_cpus: 2
defrag_constraint: "true"
defrag_inhibit_file: /etc/nodrain

---
oomwatch_state: present
oomwatch_policies: {}
oomwatch_watch: [batch]
oomwatch_protected: []
oomwatch_dry_run: false
oomwatch_max_kills_per_minute: 120
oomwatch_hook: ""
oomwatch_timeout: 30s
oomwatch_history: 1000
oomwatch_release: {}

---
- name: Converge the OOM watch
  paddock.batch.oomwatch:
    state: "{{ oomwatch_state }}"
    policies: "{{ oomwatch_policies }}"
    watch: "{{ oomwatch_watch }}"
    protected: "{{ oomwatch_protected }}"
    dry_run: "{{ oomwatch_dry_run }}"
    max_kills_per_minute: "{{ oomwatch_max_kills_per_minute }}"
    hook: "{{ oomwatch_hook }}"
    timeout: "{{ oomwatch_timeout }}"
    history: "{{ oomwatch_history }}"
    release: "{{ oomwatch_release }}"
  register: oomwatch_result
  tags: [oomwatch]

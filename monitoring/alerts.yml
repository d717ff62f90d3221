---
# Prometheus alert rules for Paddock's agents. docs/monitoring.md says how to collect the metrics.
groups:
  - name: paddock-oomwatch
    rules:
      - alert: PaddockOomwatchSilent
        expr: time() - paddock_oomwatch_last_update_timestamp_seconds > 180
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The OOM watcher on {{ $labels.instance }} has stopped. See journalctl -u paddock-oomwatch."

      - alert: PaddockOomwatchBadConfig
        expr: paddock_oomwatch_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The OOM watcher on {{ $labels.instance }} runs an older policy. Apply the role oomwatch."

      - alert: PaddockOomwatchFailing
        expr: >-
          increase(paddock_oomwatch_errors_total[30m])
          + increase(paddock_oomwatch_write_failures_total[30m])
          + increase(paddock_oomwatch_scheduler_failures_total[30m])
          + increase(paddock_oomwatch_hook_failures_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The OOM watcher on {{ $labels.instance }} meets errors. See journalctl -u paddock-oomwatch."

      - alert: PaddockOomwatchBlind
        expr: paddock_oomwatch_unknown_groups > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The OOM watcher on {{ $labels.instance }} cannot watch or name some groups. See paddock oom top."

      - alert: PaddockKillsCapped
        expr: increase(paddock_oomwatch_kills_capped_total[30m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reached its cap on kills per minute. Check oomwatch_policies."

      - alert: PaddockSharedMemoryExhausted
        expr: sum without (cause) (increase(paddock_oomwatch_ooms_total{cause=~"host|parent"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs on {{ $labels.instance }} were killed within their own limits. See paddock oom."

      - alert: PaddockManyOoms
        expr: sum without (cause) (increase(paddock_oomwatch_ooms_total[1h])) > 20
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} had over 20 OOMs in an hour. paddock oom shows whose jobs they were."

  - name: paddock-defrag
    rules:
      - alert: PaddockDefragSilent
        expr: time() - paddock_defrag_last_cycle_timestamp_seconds > 900
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The defrag agent on {{ $labels.instance }} does not read the pool. See journalctl -u paddock-defrag."

      - alert: PaddockDefragHalted
        # A second manager's agent stands by, and counts as halted, while the first one works.
        expr: >-
          paddock_defrag_halted == 1 and paddock_defrag_waiting_jobs > 0 and paddock_defrag_observe_only == 0
          unless on (job) paddock_defrag_halted == 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Large jobs wait while drains are halted on {{ $labels.instance }}. paddock defrag plan says why."

      - alert: PaddockDefragCannotMark
        expr: paddock_defrag_failed_marks > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Startds refuse the defrag agent on {{ $labels.instance }}. See journalctl -u paddock-defrag."

      - alert: PaddockScheddSilent
        expr: paddock_defrag_silent_schedds > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A schedd does not answer {{ $labels.instance }}. paddock defrag plan names it."

      - alert: PaddockLargeJobsStarve
        expr: >-
          paddock_defrag_waiting_jobs > 0
          and increase(paddock_defrag_large_jobs_started_total[1h]) == 0
          and paddock_defrag_observe_only == 0
          and paddock_defrag_halted == 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "No drain by {{ $labels.instance }} has started a large job for a day. See paddock defrag plan."

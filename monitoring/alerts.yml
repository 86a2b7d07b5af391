---
# Prometheus rules for the nightly job of docs/nightly.md. `instance` is the controller.
groups:
  - name: nixlops
    rules:
      - alert: NixlopsRunFailed
        expr: nixlops_run_status{status="fail"} == 1
        labels:
          severity: warning
        annotations:
          summary: The last nixlops run on {{ $labels.instance }} has failed. See its report.html.

      - alert: NixlopsRunError
        expr: nixlops_run_status{status="error"} == 1
        labels:
          severity: warning
        annotations:
          summary: The last nixlops run on {{ $labels.instance }} could not judge the fabric.

      - alert: NixlopsNodeFaulty
        expr: nixlops_node_drain == 1
        labels:
          severity: critical
        annotations:
          summary: Drain {{ $labels.node }}. The last nixlops run has found a fault of that node.

      - alert: NixlopsRailSlow
        expr: nixlops_line_rate_ratio < on (job, instance) group_left () nixlops_slow_threshold_ratio
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.node }} can {{ $labels.direction }} at {{ $value | humanizePercentage }}
            of line rate on rail {{ $labels.rail }}.

      # If no node was measured, the cause is not one node's, and the run's own alert says so.
      - alert: NixlopsNodeNotMeasured
        expr: nixlops_node_measured == 0 and on (job, instance) nixlops_node_measured == 1
        labels:
          severity: warning
        annotations:
          summary: No test of {{ $labels.node }} has completed in the last nixlops run.

      - alert: NixlopsDecline
        expr: nixlops_job_exit_status{command="history"} == 1
        labels:
          severity: info
        annotations:
          summary: Bandwidth has declined over the runs on {{ $labels.instance }}. See history.html.

      - alert: NixlopsJobFailed
        expr: >-
          nixlops_job_exit_status > 1
          unless on (job, instance) nixlops_run_status{status="error"} == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            `nixlops {{ $labels.command }}` could not run on {{ $labels.instance }}.
            See the job's log.

      # A run is published when it ends, so this is a day, the run's length and some room.
      # The range keeps one controller in sight whose metrics have gone while others' are there.
      - alert: NixlopsStale
        expr: time() - max_over_time(nixlops_run_start_timestamp_seconds[7d]) > 30 * 3600
        labels:
          severity: warning
        annotations:
          summary: The last nixlops run on {{ $labels.instance }} began {{ $value | humanizeDuration }} ago.

      - alert: NixlopsAbsent
        expr: absent(nixlops_run_start_timestamp_seconds)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Prometheus has no results of nixlops. Check the job and node_exporter.

      - alert: NixlopsTextfileError
        expr: >-
          node_textfile_scrape_error == 1
          and on (job, instance) max_over_time(nixlops_run_start_timestamp_seconds[7d])
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: node_exporter on {{ $labels.instance }} cannot read one of its text files.

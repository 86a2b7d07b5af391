---
# For `promtool test rules`. Time begins at 0, and so a run that began at 0 is fresh.
rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 5m
tests:
  - name: a run that has passed raises nothing
    interval: 5m
    input_series:
      - {series: 'nixlops_run_status{instance="x",status="pass"}', values: 1+0x24}
      - {series: 'nixlops_run_status{instance="x",status="fail"}', values: 0+0x24}
      - {series: 'nixlops_run_status{instance="x",status="error"}', values: 0+0x24}
      - {series: 'nixlops_run_start_timestamp_seconds{instance="x"}', values: 0+0x24}
      - {series: 'nixlops_slow_threshold_ratio{instance="x"}', values: 0.8+0x24}
      - {series: 'nixlops_line_rate_ratio{instance="x",node="a"}', values: 0.8+0x24}
      - {series: 'nixlops_node_measured{instance="x",node="a"}', values: 1+0x24}
      - {series: 'nixlops_node_drain{instance="x",node="a"}', values: 0+0x24}
      - {series: 'nixlops_job_exit_status{instance="x",command="run"}', values: 0+0x24}
      - {series: 'nixlops_job_exit_status{instance="x",command="history"}', values: 0+0x24}
      - {series: 'node_textfile_scrape_error{instance="x"}', values: 0+0x24}
      - {series: 'node_textfile_scrape_error{instance="other"}', values: 1+0x24}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}

  - name: a failed run, with each controller's own threshold
    interval: 5m
    input_series:
      - {series: 'nixlops_run_status{instance="x",status="fail"}', values: "1"}
      - {series: 'nixlops_job_exit_status{instance="x",command="run"}', values: "1"}
      - {series: 'nixlops_slow_threshold_ratio{instance="x"}', values: "0.8"}
      - {series: 'nixlops_slow_threshold_ratio{instance="y"}', values: "0.3"}
      - {series: 'nixlops_line_rate_ratio{instance="x",node="a",rail="3",direction="send"}', values: "0.4"}
      - {series: 'nixlops_line_rate_ratio{instance="x",node="a",rail="3",direction="receive"}', values: "0.9"}
      - {series: 'nixlops_line_rate_ratio{instance="y",node="a",rail="3",direction="send"}', values: "0.4"}
      - {series: 'nixlops_node_drain{instance="x",node="a"}', values: "1"}
      - {series: 'nixlops_node_measured{instance="x",node="a"}', values: "1"}
      - {series: 'nixlops_node_measured{instance="x",node="b"}', values: "0"}
      - {series: 'nixlops_node_measured{instance="x",node="c"}', values: "1"}
    alert_rule_test:
      - alertname: NixlopsRunFailed
        exp_alerts:
          - exp_labels: {instance: x, status: fail, severity: warning}
            exp_annotations: {summary: The last nixlops run on x has failed. See its report.html.}
      - alertname: NixlopsRailSlow
        exp_alerts:
          - exp_labels: {instance: x, node: a, rail: "3", direction: send, severity: warning}
            exp_annotations: {summary: a can send at 40% of line rate on rail 3.}
      - alertname: NixlopsNodeFaulty
        exp_alerts:
          - exp_labels: {instance: x, node: a, severity: critical}
            exp_annotations: {summary: Drain a. The last nixlops run has found a fault of that node.}
      - alertname: NixlopsNodeNotMeasured
        exp_alerts:
          - exp_labels: {instance: x, node: b, severity: warning}
            exp_annotations: {summary: No test of b has completed in the last nixlops run.}
      - {alertname: NixlopsJobFailed, exp_alerts: []}
      - {alertname: NixlopsDecline, exp_alerts: []}

  - name: an error is one alert, and a job that could not start is another
    interval: 5m
    input_series:
      - {series: 'nixlops_run_status{instance="x",status="error"}', values: "1"}
      - {series: 'nixlops_job_exit_status{instance="x",command="run"}', values: "2"}
      - {series: 'nixlops_node_measured{instance="x",node="a"}', values: "0"}
      - {series: 'nixlops_run_status{instance="y",status="error"}', values: "0"}
      - {series: 'nixlops_job_exit_status{instance="y",command="run"}', values: "2"}
      - {series: 'nixlops_job_exit_status{instance="y",command="history"}', values: "1"}
      - {series: 'nixlops_node_measured{instance="y",node="a"}', values: "1"}
    alert_rule_test:
      - alertname: NixlopsRunError
        exp_alerts:
          - exp_labels: {instance: x, status: error, severity: warning}
            exp_annotations: {summary: The last nixlops run on x could not judge the fabric.}
      - alertname: NixlopsJobFailed
        exp_alerts:
          - exp_labels: {instance: "y", command: run, severity: warning}
            exp_annotations: {summary: "`nixlops run` could not run on y. See the job's log."}
      - alertname: NixlopsDecline
        exp_alerts:
          - exp_labels: {instance: "y", command: history, severity: info}
            exp_annotations: {summary: Bandwidth has declined over the runs on y. See history.html.}
      - {alertname: NixlopsNodeNotMeasured, exp_alerts: []}

  - name: one job has stopped, the metrics of one have gone, and one runs each night
    interval: 5m
    input_series:
      - {series: 'nixlops_run_start_timestamp_seconds{instance="stopped"}', values: 0+0x400}
      - {series: 'nixlops_run_start_timestamp_seconds{instance="gone"}', values: 0+0x12}
      - {series: 'nixlops_run_start_timestamp_seconds{instance="runs"}', values: "0+0x300 86400+0x100"}
    alert_rule_test:
      - {alertname: NixlopsStale, eval_time: 29h, exp_alerts: []}
      - alertname: NixlopsStale
        eval_time: 31h
        exp_alerts:
          - exp_labels: {instance: stopped, severity: warning}
            exp_annotations: {summary: The last nixlops run on stopped began 1d 7h 0m 0s ago.}
          - exp_labels: {instance: gone, severity: warning}
            exp_annotations: {summary: The last nixlops run on gone began 1d 7h 0m 0s ago.}

  - name: the file cannot be read any more
    interval: 5m
    input_series:
      - {series: 'nixlops_run_start_timestamp_seconds{instance="x"}', values: 0 0 stale}
      - {series: 'node_textfile_scrape_error{instance="x"}', values: 0 0 1+0x24}
    alert_rule_test:
      - {alertname: NixlopsAbsent, eval_time: 30m, exp_alerts: []}
      - alertname: NixlopsAbsent
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Prometheus has no results of nixlops. Check the job and node_exporter.}
      - alertname: NixlopsTextfileError
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: x, severity: warning}
            exp_annotations: {summary: node_exporter on x cannot read one of its text files.}

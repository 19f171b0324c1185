# promtool test rules trends.yml
rule_files: [../alerts.yml]
evaluation_interval: 1d

tests:
  - name: logits that jump alert for three days
    interval: 1d
    input_series:
      - series: >-
          zooparity_side_info{
          suite="s", case="net", baseline="cpu", side="gpu", report_url="/runs/1"}
        values: 1x9
      - series: >-
          zooparity_side_logits_relative_l2{
          suite="s", case="net", baseline="cpu", side="gpu"}
        values: 1e-5x4 1e-3x5
    alert_rule_test:
      - {eval_time: 4d, alertname: ZooparityDrifting, exp_alerts: []}
      - eval_time: 5d
        alertname: ZooparityDrifting
        exp_alerts:
          - exp_labels:
              severity: warning
              figure: logits
              suite: s
              case: net
              baseline: cpu
              side: gpu
              report_url: /runs/1
            exp_annotations:
              summary: The logits of gpu in net of s have drifted to 1.0e-03 from those of cpu
              report: /runs/1
      - eval_time: 7d
        alertname: ZooparityDrifting
        exp_alerts:
          - exp_labels:
              severity: warning
              figure: logits
              suite: s
              case: net
              baseline: cpu
              side: gpu
              report_url: /runs/1
            exp_annotations:
              summary: The logits of gpu in net of s have drifted to 1.0e-03 from those of cpu
              report: /runs/1
      - {eval_time: 9d, alertname: ZooparityDrifting, exp_alerts: []}

  - name: so do logits that creep
    interval: 1d
    input_series:
      - series: >-
          zooparity_side_info{
          suite="s", case="net", baseline="cpu", side="gpu", report_url="/runs/1"}
        values: 1x9
      - series: >-
          zooparity_side_logits_relative_l2{
          suite="s", case="net", baseline="cpu", side="gpu"}
        values: 1.25e-4x3 2.5e-4 5e-4 1e-3
    alert_rule_test:
      - {eval_time: 5d, alertname: ZooparityDrifting, exp_alerts: []}
      - eval_time: 6d
        alertname: ZooparityDrifting
        exp_alerts:
          - exp_labels:
              severity: warning
              figure: logits
              suite: s
              case: net
              baseline: cpu
              side: gpu
              report_url: /runs/1
            exp_annotations:
              summary: The logits of gpu in net of s have drifted to 1.0e-03 from those of cpu
              report: /runs/1

  - name: the history outlasts a move of the server, a fault and a NaN
    interval: 1d
    input_series:
      - series: >-
          zooparity_side_info{
          suite="s", case="net", baseline="cpu", side="gpu", report_url="/runs/1"}
        values: 1x9
      - series: >-
          zooparity_side_logits_relative_l2{
          suite="s", case="net", baseline="cpu", side="gpu", instance="old"}
        values: 1e-5 0.5 NaN
      - series: >-
          zooparity_side_passed{
          suite="s", case="net", baseline="cpu", side="gpu", instance="old"}
        values: 1 0 1
      - series: >-
          zooparity_side_logits_relative_l2{
          suite="s", case="net", baseline="cpu", side="gpu", instance="new"}
        values: _x6 1e-3
    alert_rule_test:
      - eval_time: 6d
        alertname: ZooparityDrifting
        exp_alerts:
          - exp_labels:
              severity: warning
              figure: logits
              suite: s
              case: net
              baseline: cpu
              side: gpu
              report_url: /runs/1
            exp_annotations:
              summary: The logits of gpu in net of s have drifted to 1.0e-03 from those of cpu
              report: /runs/1

  - name: a history of zeros alerts only above the floor
    interval: 1d
    input_series:
      - series: >-
          zooparity_side_info{
          suite="s", case="net", baseline="cpu", side="gpu", report_url="/runs/1"}
        values: 1x9
      - series: >-
          zooparity_side_logits_relative_l2{
          suite="s", case="net", baseline="cpu", side="gpu"}
        values: 0x4 5e-5 1e-3
    alert_rule_test:
      - {eval_time: 5d, alertname: ZooparityDrifting, exp_alerts: []}
      - eval_time: 6d
        alertname: ZooparityDrifting
        exp_alerts:
          - exp_labels:
              severity: warning
              figure: logits
              suite: s
              case: net
              baseline: cpu
              side: gpu
              report_url: /runs/1
            exp_annotations:
              summary: The logits of gpu in net of s have drifted to 1.0e-03 from those of cpu
              report: /runs/1

  - name: a large divergence that stays, or triples, is quiet
    interval: 1d
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x9
      - series: 'zooparity_side_logits_relative_l2{suite="s", case="net", side="gpu"}'
        values: 1e-3x4 3e-3
    alert_rule_test:
      - {eval_time: 4d, alertname: ZooparityDrifting, exp_alerts: []}
      - {eval_time: 5d, alertname: ZooparityDrifting, exp_alerts: []}

  - name: a return to a level seen before is quiet
    interval: 1d
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x9
      - series: 'zooparity_side_logits_relative_l2{suite="s", case="net", side="gpu"}'
        values: 1e-3 1e-5x3 1e-3
    alert_rule_test:
      - {eval_time: 5d, alertname: ZooparityDrifting, exp_alerts: []}

  - name: a new case is quiet
    interval: 1d
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x9
      - series: 'zooparity_side_logits_relative_l2{suite="s", case="net", side="gpu"}'
        values: 1e-5 1e-3
    alert_rule_test:
      - {eval_time: 1d, alertname: ZooparityDrifting, exp_alerts: []}

  - name: an accepted fault, even of the other side, is not drift
    interval: 1d
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x9
      - series: 'zooparity_side_logits_relative_l2{suite="s", case="net", side="gpu"}'
        values: 1e-5x4 1e-3
      - series: 'zooparity_side_passed{suite="s", case="net", side="gpu"}'
        values: 1x5
      - series: 'zooparity_side_passed{suite="s", case="net", side="cpu"}'
        values: 1x4 0
    alert_rule_test:
      - {eval_time: 5d, alertname: ZooparityDrifting, exp_alerts: []}

  - name: ad-hoc runs do not drift
    interval: 1d
    input_series:
      - series: 'zooparity_side_info{model="net", side="gpu"}'
        values: 1x5
      - series: 'zooparity_side_logits_relative_l2{model="net", side="gpu"}'
        values: 1e-5x4 1e-3
      - series: 'zooparity_side_worst_audit_ratio{model="net", side="gpu"}'
        values: 0.3x4 0.9
    alert_rule_test:
      - {eval_time: 5d, alertname: ZooparityDrifting, exp_alerts: []}

  - name: a share of a bound alerts when it nears 1
    interval: 1d
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x9
      - series: 'zooparity_side_worst_audit_ratio{suite="s", case="net", side="gpu"}'
        values: 0.2x4 0.5 0.9
    alert_rule_test:
      - {eval_time: 5d, alertname: ZooparityDrifting, exp_alerts: []}
      - eval_time: 6d
        alertname: ZooparityDrifting
        exp_alerts:
          - exp_labels:
              severity: warning
              figure: audit_ratio
              suite: s
              case: net
              side: gpu
              report_url: /runs/1
            exp_annotations:
              summary: The worst error of gpu in net of s has drifted to 0.90 of its bound
              report: /runs/1

  - name: a share beyond 1 is a fault, and not drift
    interval: 1d
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x9
      - series: 'zooparity_side_worst_audit_ratio{suite="s", case="net", side="gpu"}'
        values: 0.2x4 40
      - series: 'zooparity_side_passed{suite="s", case="net", side="gpu"}'
        values: 1x4 0
    alert_rule_test:
      - {eval_time: 5d, alertname: ZooparityDrifting, exp_alerts: []}

  - name: a share that was always high is quiet
    interval: 1d
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x9
      - series: 'zooparity_side_worst_audit_ratio{suite="s", case="net", side="gpu"}'
        values: 0.7x4 0.9
    alert_rule_test:
      - {eval_time: 5d, alertname: ZooparityDrifting, exp_alerts: []}

  - name: a nightly suite is stale when it has missed a night
    interval: 1d
    input_series:
      - series: 'zooparity_side_completed_timestamp_seconds{suite="zoo-1"}'
        values: 0 0 0 259200 345600
    alert_rule_test:
      - {eval_time: 1d, alertname: ZooparityStale, exp_alerts: []}
      - eval_time: 2d
        alertname: ZooparityStale
        exp_alerts:
          - exp_labels: {severity: warning, suite: zoo-1}
            exp_annotations:
              summary: zoo-1 has had no result for 2d 0h 0m 0s
      - {eval_time: 4d, alertname: ZooparityStale, exp_alerts: []}

  - name: a case that left its suite is not stale
    interval: 1d
    input_series:
      - series: 'zooparity_side_completed_timestamp_seconds{suite="nightly", case="gone"}'
        values: 0x3
      - series: 'zooparity_side_completed_timestamp_seconds{suite="nightly", case="kept"}'
        values: 0+86400x3
    alert_rule_test:
      - {eval_time: 3d, alertname: ZooparityStale, exp_alerts: []}

  - name: another suite has two weeks, and an ad-hoc run for ever
    interval: 1d
    input_series:
      - series: 'zooparity_side_completed_timestamp_seconds{suite="gate"}'
        values: 0x15
      - series: 'zooparity_side_completed_timestamp_seconds{model="net"}'
        values: 0x15
    alert_rule_test:
      - {eval_time: 14d, alertname: ZooparityStale, exp_alerts: []}
      - eval_time: 15d
        alertname: ZooparityStale
        exp_alerts:
          - exp_labels: {severity: warning, suite: gate}
            exp_annotations:
              summary: gate has had no result for 15d 0h 0m 0s

# promtool test rules faults.yml
rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: a fault alerts at once, and ends with a run that passes
    interval: 1m
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x60
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="false"}'
        values: 0x4 1x9 0x45
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="true"}'
        values: 0x60
      - series: 'zooparity_side_flaky{suite="s", case="net", side="gpu"}'
        values: 0x60
    alert_rule_test:
      - {eval_time: 4m, alertname: ZooparityFault, exp_alerts: []}
      - eval_time: 5m
        alertname: ZooparityFault
        exp_alerts:
          - exp_labels: {severity: critical, suite: s, case: net, side: gpu, report_url: /runs/1}
            exp_annotations:
              summary: gpu is at fault in net of s
              report: /runs/1
      - {eval_time: 5m, alertname: ZooparityFlaky, exp_alerts: []}
      - {eval_time: 30m, alertname: ZooparityFault, exp_alerts: []}

  - name: a case that has left its suite stops alerting
    interval: 1m
    input_series:
      - series: 'zooparity_side_info{suite="s", case="old", side="gpu", report_url="/runs/1"}'
        values: 1x60
      - series: 'zooparity_side_findings{suite="s", case="old", side="gpu", accepted="false"}'
        values: 1x60
      - series: 'zooparity_side_completed_timestamp_seconds{suite="s", case="old", side="gpu"}'
        values: 0x60
      - series: 'zooparity_side_completed_timestamp_seconds{suite="s", case="new", side="gpu"}'
        values: 86400x9 259200x50
    alert_rule_test:
      - eval_time: 5m
        alertname: ZooparityFault
        exp_alerts:
          - exp_labels: {severity: critical, suite: s, case: old, side: gpu, report_url: /runs/1}
            exp_annotations:
              summary: gpu is at fault in old of s
              report: /runs/1
      - {eval_time: 30m, alertname: ZooparityFault, exp_alerts: []}

  - name: a restart of the server does not end the alert
    interval: 1m
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x4 stale _x5 1x9
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="false"}'
        values: 1x4 stale _x5 1x9
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="true"}'
        values: 0x4 stale _x5 0x9
      - series: 'zooparity_side_flaky{suite="s", case="net", side="gpu"}'
        values: 0x4 stale _x5 0x9
    alert_rule_test:
      - eval_time: 9m
        alertname: ZooparityFault
        exp_alerts:
          - exp_labels: {severity: critical, suite: s, case: net, side: gpu, report_url: /runs/1}
            exp_annotations:
              summary: gpu is at fault in net of s
              report: /runs/1

  - name: a flaky side raises one alert, not two
    interval: 1m
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x60
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="false"}'
        values: 1x60
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="true"}'
        values: 0x60
      - series: 'zooparity_side_flaky{suite="s", case="net", side="gpu"}'
        values: 1x60
    alert_rule_test:
      - eval_time: 5m
        alertname: ZooparityFlaky
        exp_alerts:
          - exp_labels: {severity: critical, suite: s, case: net, side: gpu, report_url: /runs/1}
            exp_annotations:
              summary: gpu is flaky in net of s
              report: /runs/1
      - {eval_time: 5m, alertname: ZooparityFault, exp_alerts: []}

  - name: an accepted fault is quiet
    interval: 1m
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x60
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="false"}'
        values: 0x60
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="true"}'
        values: 1x60
      - series: 'zooparity_side_flaky{suite="s", case="net", side="gpu"}'
        values: 0x60
    alert_rule_test:
      - {eval_time: 5m, alertname: ZooparityFault, exp_alerts: []}
      - {eval_time: 5m, alertname: ZooparityFlaky, exp_alerts: []}

  - name: an accepted fault hides no other
    interval: 1m
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", report_url="/runs/1"}'
        values: 1x60
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="false"}'
        values: 1x60
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="true"}'
        values: 1x60
      - series: 'zooparity_side_flaky{suite="s", case="net", side="gpu"}'
        values: 0x60
    alert_rule_test:
      - eval_time: 5m
        alertname: ZooparityFault
        exp_alerts:
          - exp_labels: {severity: critical, suite: s, case: net, side: gpu, report_url: /runs/1}
            exp_annotations:
              summary: gpu is at fault in net of s
              report: /runs/1

  - name: ad-hoc runs are quiet
    interval: 1m
    input_series:
      - series: 'zooparity_side_info{model="net", side="gpu", report_url="/runs/1"}'
        values: 1x60
      - series: 'zooparity_side_findings{model="net", side="gpu", accepted="false"}'
        values: 1x60
      - series: 'zooparity_side_findings{model="net", side="gpu", accepted="true"}'
        values: 0x60
      - series: 'zooparity_side_flaky{model="net", side="gpu"}'
        values: 0x30 1x29
    alert_rule_test:
      - {eval_time: 5m, alertname: ZooparityFault, exp_alerts: []}
      - {eval_time: 45m, alertname: ZooparityFlaky, exp_alerts: []}

  - name: sides that only differ are not blamed
    interval: 1m
    input_series:
      - series: 'zooparity_side_info{suite="s", case="net", side="gpu", blamed="false"}'
        values: 1x60
      - series: 'zooparity_side_findings{suite="s", case="net", side="gpu", accepted="false"}'
        values: 1x60
    alert_rule_test:
      - eval_time: 5m
        alertname: ZooparityFault
        exp_alerts:
          - exp_labels: {severity: critical, suite: s, case: net, side: gpu, blamed: "false"}
            exp_annotations:
              summary: gpu differs from another side in net of s
              report: ""

  - name: a case with no verdict alerts once, until it has one
    interval: 1m
    input_series:
      - series: 'zooparity_side_latest_run_info{suite="s", case="net", side="cpu", gate="no_verdict", report_url="/runs/1"}'
        values: 1x9 stale
      - series: 'zooparity_side_latest_run_info{suite="s", case="net", side="gpu", gate="no_verdict", report_url="/runs/1"}'
        values: 1x9 stale
      - series: 'zooparity_side_latest_run_info{suite="s", case="net", side="gpu", gate="passed", report_url="/runs/2"}'
        values: _x10 1x50
      - series: 'zooparity_side_latest_run_info{model="ad hoc", side="gpu", gate="no_verdict"}'
        values: 1x60
    alert_rule_test:
      - eval_time: 5m
        alertname: ZooparityNoVerdict
        exp_alerts:
          - exp_labels: {severity: warning, suite: s, case: net, report_url: /runs/1}
            exp_annotations:
              summary: net of s has no verdict
              report: /runs/1
      - {eval_time: 30m, alertname: ZooparityNoVerdict, exp_alerts: []}

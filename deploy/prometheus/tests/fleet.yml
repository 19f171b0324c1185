rule_files: [../alerts.yml]

tests:
  - name: a suspect host alerts until it is drained
    interval: 1m
    input_series:
      - series: 'zooparity_host_suspect{instance="s", host="bad", report_url="url"}'
        values: 1x20
      - series: 'zooparity_host_suspect{instance="s", host="good"}'
        values: 0x20
      - series: 'zooparity_host_drained{instance="s", host="bad"}'
        values: 0x9 1x10
    alert_rule_test:
      - eval_time: 1m
        alertname: ZooparityHostSuspect
        exp_alerts:
          - exp_labels: {severity: critical, instance: s, host: bad, report_url: url}
            exp_annotations: {summary: bad fails where its like pass, report: url}
      - {eval_time: 12m, alertname: ZooparityHostSuspect, exp_alerts: []}

  - name: a host may restart, and a drained one may stay away
    interval: 1m
    input_series:
      - series: 'zooparity_host_up{instance="s", host="lost"}'
        values: 0x30
      - series: 'zooparity_host_up{instance="s", host="restarted"}'
        values: 0x5 1x25
      - series: 'zooparity_host_up{instance="s", host="in repair"}'
        values: 0x30
      - series: 'zooparity_host_drained{instance="s", host="in repair"}'
        values: 1x30
    alert_rule_test:
      - eval_time: 20m
        alertname: ZooparityHostDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: s, host: lost}
            exp_annotations: {summary: The agent on lost is silent}

  - name: so may NATS
    interval: 1m
    input_series:
      - series: 'zooparity_fleet_connected{instance="s"}'
        values: 0x2 1x5 0x10
    alert_rule_test:
      - {eval_time: 6m, alertname: ZooparityFleetDisconnected, exp_alerts: []}
      - eval_time: 16m
        alertname: ZooparityFleetDisconnected
        exp_alerts:
          - exp_labels: {severity: critical, instance: s}
            exp_annotations: {summary: s cannot reach NATS}

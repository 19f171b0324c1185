# promtool test rules service.yml
rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: the server is down after ten minutes, and not during a restart
    interval: 1m
    input_series:
      - series: 'up{instance="host", job="zooparity"}'
        values: 1 0x5 1x2 0x20
      - series: 'up{instance="host", job="other"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 6m, alertname: ZooparityDown, exp_alerts: []}
      - {eval_time: 19m, alertname: ZooparityDown, exp_alerts: []}
      - eval_time: 20m
        alertname: ZooparityDown
        exp_alerts:
          - exp_labels: {severity: critical, job: zooparity, instance: host}
            exp_annotations:
              summary: Prometheus cannot scrape zooparity at host

  - name: a run that makes no progress is stuck
    interval: 1m
    input_series:
      - series: 'zooparity_queue_stalled_seconds{instance="host"}'
        values: 0+60x60
      - series: 'zooparity_queue_oldest_wait_seconds{instance="host"}'
        values: 0x60
      - series: 'zooparity_queue_running_seconds{instance="host"}'
        values: 0+60x60
    alert_rule_test:
      - {eval_time: 30m, alertname: ZooparityQueueStuck, exp_alerts: []}
      - eval_time: 40m
        alertname: ZooparityQueueStuck
        exp_alerts:
          - exp_labels: {severity: critical, instance: host}
            exp_annotations:
              summary: The queue of host has stopped moving

  - name: so is a queue from which nothing starts
    interval: 1m
    input_series:
      - series: 'zooparity_queue_stalled_seconds{instance="host"}'
        values: 0x60
      - series: 'zooparity_queue_oldest_wait_seconds{instance="host"}'
        values: 0+60x60
      - series: 'zooparity_queue_running_seconds{instance="host"}'
        values: 0x60
    alert_rule_test:
      - {eval_time: 30m, alertname: ZooparityQueueStuck, exp_alerts: []}
      - eval_time: 40m
        alertname: ZooparityQueueStuck
        exp_alerts:
          - exp_labels: {severity: critical, instance: host}
            exp_annotations:
              summary: The queue of host has stopped moving

  - name: a busy server is not, even if it is seen between two runs
    interval: 1m
    input_series:
      - series: 'zooparity_queue_stalled_seconds{instance="host"}'
        values: 2x60
      - series: 'zooparity_queue_oldest_wait_seconds{instance="host"}'
        values: 0+60x60
      - series: 'zooparity_queue_running_seconds{instance="host"}'
        values: 1+60x48 0 60+60x10
    alert_rule_test:
      - {eval_time: 49m, alertname: ZooparityQueueStuck, exp_alerts: []}
      - {eval_time: 60m, alertname: ZooparityQueueStuck, exp_alerts: []}

  - name: a disk that stays nearly full alerts, and a dip does not
    interval: 1m
    input_series:
      - series: 'zooparity_state_free_bytes{instance="host"}'
        values: 1e9x9 5e10x9 1e9x20
      - series: 'zooparity_state_unsaved_runs{instance="host"}'
        values: 0x40
    alert_rule_test:
      - {eval_time: 9m, alertname: ZooparityDiskNearlyFull, exp_alerts: []}
      - {eval_time: 19m, alertname: ZooparityDiskNearlyFull, exp_alerts: []}
      - eval_time: 35m
        alertname: ZooparityDiskNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: host}
            exp_annotations:
              summary: The state folder of host is running out of room

  - name: so does a disk that the server finds low, before it drops anything
    interval: 1m
    input_series:
      - series: 'zooparity_state_free_bytes{instance="host"}'
        values: 5e9x9 3e9x20
      - series: 'zooparity_state_disk_low{instance="host"}'
        values: 0x9 1x20
      - series: 'zooparity_state_dropped_reproducers_total{instance="host"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 24m, alertname: ZooparityDiskNearlyFull, exp_alerts: []}
      - eval_time: 25m
        alertname: ZooparityDiskNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: host}
            exp_annotations:
              summary: The state folder of host is running out of room
      - {eval_time: 25m, alertname: ZooparityReproducersDropped, exp_alerts: []}

  - name: dropped reproducers alert at once, and for an hour
    interval: 1m
    input_series:
      - series: 'zooparity_state_dropped_reproducers_total{instance="host"}'
        values: 7x9 8x70
    alert_rule_test:
      - {eval_time: 9m, alertname: ZooparityReproducersDropped, exp_alerts: []}
      - eval_time: 10m
        alertname: ZooparityReproducersDropped
        exp_alerts:
          - exp_labels: {severity: warning, instance: host}
            exp_annotations:
              summary: host has dropped reproducers to free space
      - {eval_time: 71m, alertname: ZooparityReproducersDropped, exp_alerts: []}

  - name: a disk is nearly full if a run could not be saved, whatever it claims
    interval: 1m
    input_series:
      - series: 'zooparity_state_free_bytes{instance="host"}'
        values: 5e10x20
      - series: 'zooparity_state_unsaved_runs{instance="host"}'
        values: 1x20
    alert_rule_test:
      - eval_time: 15m
        alertname: ZooparityDiskNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: host}
            exp_annotations:
              summary: The state folder of host is running out of room

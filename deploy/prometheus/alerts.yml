# docs/guides/dashboards.md says what to do about each alert. Only tracked runs have a suite label,
# so suite!="" keeps ad-hoc and pull-request runs out. keep_firing_for bridges a restart of the
# server.
groups:
  - name: zooparity-runs
    rules:
      # A case, seed or side that was taken out of its suite keeps its last series for 30 days.
      - record: side:zooparity_side:retired
        expr: |
          zooparity_side_completed_timestamp_seconds{suite!=""}
          < on (instance, suite) group_left ()
            max by (instance, suite) (zooparity_side_completed_timestamp_seconds) - 2 * 86400

      # A finding is beyond rounding by proof, so it needs no time to confirm itself. The server
      # keeps a side's findings through any run that does not check that side.
      - alert: ZooparityFault
        expr: |
          zooparity_side_info{suite!=""}
          and on (instance, suite, case, seed, baseline, side)
            zooparity_side_findings{accepted="false"} > 0
          unless on (instance, suite, case, seed, baseline, side)
            zooparity_side_flaky == 1
          unless on (instance, suite, case, seed, baseline, side) side:zooparity_side:retired
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.side }} {{ if eq $labels.blamed "false" }}differs from another
            side{{ else }}is at fault{{ end }} in {{ $labels.case }} of {{ $labels.suite }}
          report: "{{ $labels.report_url }}"

      - alert: ZooparityFlaky
        expr: |
          zooparity_side_info{suite!=""}
          and on (instance, suite, case, seed, baseline, side)
            zooparity_side_flaky == 1
          unless on (instance, suite, case, seed, baseline, side) side:zooparity_side:retired
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.side }} is flaky in {{ $labels.case }} of {{ $labels.suite }}"
          report: "{{ $labels.report_url }}"

      # One alert for each case and seed, however many sides it has.
      - alert: ZooparityNoVerdict
        expr: |
          group by (instance, suite, case, seed, verdict, report_url) (
            zooparity_side_latest_run_info{suite!="", gate="no_verdict"}
            unless on (instance, suite, case, seed, baseline, side) side:zooparity_side:retired
          )
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.case }} of {{ $labels.suite }} has no verdict"
          report: "{{ $labels.report_url }}"

      - alert: ZooparityOverBudget
        expr: |
          zooparity_side_info{suite!=""}
          and on (instance, suite, case, seed, baseline, side)
            zooparity_side_over_budget == 1
          unless on (instance, suite, case, seed, baseline, side) side:zooparity_side:retired
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.side }} is over its budget in {{ $labels.case }} of {{ $labels.suite }}"
          report: "{{ $labels.report_url }}"

      # By suite, since a case that was taken out of one keeps its series for 30 days. A suite that
      # runs on each push may rest for days.
      - alert: ZooparityStale
        expr: |
          time() - max by (suite) (
            zooparity_side_completed_timestamp_seconds{suite=~"zoo-[0-9]+|nightly.*"}
          ) > 36 * 3600
          or
          time() - max by (suite) (
            zooparity_side_completed_timestamp_seconds{suite!=""}
          ) > 14 * 86400
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.suite }} has had no result for {{ $value | humanizeDuration }}"

  # A fixed seed gives a case the same inputs each time, so its figures can be held against its own
  # history: the largest from 14 to 3 days ago. An alert thus lasts through a weekend, after which
  # the new level is the normal one. A case with no such history cannot alert.
  - name: zooparity-drift
    interval: 2m
    rules:
      # The history leaves out runs with a fault, even an accepted one, which would mask drift or
      # pass for it. It has no instance label, so it outlasts a move of the server.
      - record: side:zooparity_side_logits_relative_l2:healthy
        expr: |
          max by (suite, case, seed, baseline, side) (
            zooparity_side_logits_relative_l2{suite!=""} >= 0
            unless on (instance, suite, case, seed, baseline) zooparity_side_passed == 0
          )

      - record: side:zooparity_side_worst_audit_ratio:healthy
        expr: |
          max by (suite, case, seed, baseline, side) (
            zooparity_side_worst_audit_ratio{suite!=""} >= 0
            unless on (instance, suite, case, seed, baseline, side) zooparity_side_passed == 0
          )

      # The floor is above what fp32 rounding usually does to the logits, so sides that used to
      # agree to the bit may begin to round differently.
      - alert: ZooparityDrifting
        expr: |
          (
            side:zooparity_side_logits_relative_l2:healthy > 1e-4
            > 4 * max_over_time(side:zooparity_side_logits_relative_l2:healthy[11d] offset 3d)
          )
          * on (suite, case, seed, baseline, side) group_left (report_url)
            topk by (suite, case, seed, baseline, side) (1, zooparity_side_info)
        keep_firing_for: 10m
        labels:
          severity: warning
          figure: logits
        annotations:
          summary: >-
            The logits of {{ $labels.side }} in {{ $labels.case }} of {{ $labels.suite }} have
            drifted to {{ $value | printf "%.1e" }} from those of {{ $labels.baseline }}
          report: "{{ $labels.report_url }}"

      # Healthy sides use a third to a half of some bound, and above 1 is a fault. That leaves room
      # for a factor of 2 and no more.
      - alert: ZooparityDrifting
        expr: |
          (
            side:zooparity_side_worst_audit_ratio:healthy > 0.75
            > 2 * max_over_time(side:zooparity_side_worst_audit_ratio:healthy[11d] offset 3d)
          )
          * on (suite, case, seed, baseline, side) group_left (report_url)
            topk by (suite, case, seed, baseline, side) (1, zooparity_side_info)
        keep_firing_for: 10m
        labels:
          severity: warning
          figure: audit_ratio
        annotations:
          summary: >-
            The worst error of {{ $labels.side }} in {{ $labels.case }} of {{ $labels.suite }} has
            drifted to {{ $value | printf "%.2f" }} of its bound
          report: "{{ $labels.report_url }}"

  - name: zooparity-service
    rules:
      - alert: ZooparityDown
        expr: up{job="zooparity"} == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus cannot scrape zooparity at {{ $labels.instance }}"

      # A long wait behind runs that make progress is only a busy server.
      - alert: ZooparityQueueStuck
        expr: |
          zooparity_queue_stalled_seconds > 30 * 60
          or
          (zooparity_queue_oldest_wait_seconds > 30 * 60 and zooparity_queue_running_seconds == 0)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The queue of {{ $labels.instance }} has stopped moving"

      - alert: ZooparityDiskNearlyFull
        expr: |
          zooparity_state_disk_low == 1
          or zooparity_state_free_bytes < 2 * 2^30
          or zooparity_state_unsaved_runs > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The state folder of {{ $labels.instance }} is running out of room"

      # A disk may fill, and be freed by this, too quickly for the rule above.
      - alert: ZooparityReproducersDropped
        expr: increase(zooparity_state_dropped_reproducers_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has dropped reproducers to free space"

  - name: zooparity-fleet
    rules:
      # Draining it is the answer.
      - alert: ZooparityHostSuspect
        expr: zooparity_host_suspect == 1 unless on (instance, host) zooparity_host_drained == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }} fails where its like pass"
          report: "{{ $labels.report_url }}"

      - alert: ZooparityHostDown
        expr: zooparity_host_up == 0 unless on (instance, host) zooparity_host_drained == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.host }} is silent"

      - alert: ZooparityFleetDisconnected
        expr: zooparity_fleet_connected == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach NATS"

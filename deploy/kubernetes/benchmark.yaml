# Only a client. The server does the work, and keeps the reports.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: zooparity-benchmark
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A fault fails the job. A second try could only hide one that is flaky.
      backoffLimit: 0
      activeDeadlineSeconds: 72000
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: benchmark
              image: zooparity
              args:
                - benchmark
                - --server=zooparity:7460
                - --token-file=/run/secrets/zooparity/token
                - --wait=600
                # Only runs of a main branch feed the trends and alerts.
                - --label=branch=main
                - --no-reproducers
              resources:
                requests:
                  cpu: 100m
                limits:
                  memory: 1Gi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: token, mountPath: /run/secrets/zooparity, readOnly: true}
          volumes:
            - name: token
              secret:
                secretName: zooparity-token

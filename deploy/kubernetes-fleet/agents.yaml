apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: zooparity-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: zooparity-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: zooparity-agent
    spec:
      # The label of NVIDIA's GPU operator.
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # Longer than --drain, which is 60 by default.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: zooparity
          args:
            - agent
            - --queue=nats://zooparity-nats:4222
            - --queue-credentials=/run/secrets/nats/token
            # So that a suspicion stays with the machine, and not with the pod.
            - --name=$(NODE)
          env:
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # OpenMP would start a thread for each core of the node.
            - name: OMP_NUM_THREADS
              valueFrom:
                resourceFieldRef:
                  resource: requests.cpu
          resources:
            requests:
              cpu: "8"
            limits:
              memory: 32Gi
              # Set this to the number of GPUs that a node has. The agent knows only those that it
              # is given, so --each-host tests no others.
              nvidia.com/gpu: "1"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: nats-token, mountPath: /run/secrets/nats, readOnly: true}
            # Uploads are kept and put together here.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: nats-token
          secret:
            secretName: zooparity-nats-token
        - name: tmp
          emptyDir: {}

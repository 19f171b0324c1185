# It needs no lasting volume: the server puts back the tasks that NATS has lost.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zooparity-nats
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: zooparity-nats
  template:
    metadata:
      labels:
        app.kubernetes.io/name: zooparity-nats
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsUser: 10001
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: nats
          image: nats:2.10
          args: [--config=/etc/nats/nats.conf]
          env:
            - name: NATS_TOKEN
              valueFrom:
                secretKeyRef: {name: zooparity-nats-token, key: token}
          ports:
            - {name: nats, containerPort: 4222}
          readinessProbe:
            tcpSocket: {port: nats}
          resources:
            requests:
              cpu: 250m
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap:
            name: zooparity-nats
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: zooparity-nats
data:
  nats.conf: |
    authorization { token: $NATS_TOKEN }
    jetstream { store_dir: "/data" }
---
apiVersion: v1
kind: Service
metadata:
  name: zooparity-nats
spec:
  selector:
    app.kubernetes.io/name: zooparity-nats
  ports:
    - {name: nats, port: 4222, targetPort: nats}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: zooparity
spec:
  # A state folder is for one server at a time.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: zooparity
  template:
    metadata:
      labels:
        app.kubernetes.io/name: zooparity
    spec:
      # Longer than --drain, which is 60 by default.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: server
          image: zooparity
          args:
            - serve
            - --listen=0.0.0.0:7460
            - --metrics-listen=0.0.0.0:7461
            # Where browsers reach the HTTP port. This suits `kubectl port-forward`.
            - --public-url=http://127.0.0.1:7461
            - --state=/var/lib/zooparity
            - --token-file=/run/secrets/zooparity/token
          env:
            # OpenMP would start a thread for each core of the node.
            - name: OMP_NUM_THREADS
              valueFrom:
                resourceFieldRef:
                  resource: requests.cpu
          ports:
            - {name: grpc, containerPort: 7460}
            - {name: http, containerPort: 7461}
          resources:
            requests:
              cpu: "8"
            limits:
              memory: 32Gi
              nvidia.com/gpu: "1"
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          # A run keeps every core busy, so the answer may be slow.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 12
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/zooparity}
            - {name: token, mountPath: /run/secrets/zooparity, readOnly: true}
            # Uploads are put together here.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: zooparity-state
        - name: token
          secret:
            secretName: zooparity-token
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: zooparity-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi

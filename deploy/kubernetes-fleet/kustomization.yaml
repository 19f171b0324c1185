# The server of ../kubernetes without a GPU, NATS, and an agent on each node that has one.
#
#   openssl rand -hex 32 >../kubernetes/token && printf "t$(openssl rand -hex 32)" >token && kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../kubernetes
  - agents.yaml
  - nats.yaml

images:
  - name: zooparity
    newName: registry.example.com/zooparity
    newTag: cuda

secretGenerator:
  - name: zooparity-nats-token
    files: [token]

patches:
  - target: {kind: Deployment, name: zooparity}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--queue=nats://zooparity-nats:4222"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --queue-credentials=/run/secrets/nats/token}
      - {op: replace, path: /spec/template/spec/containers/0/resources, value: {requests: {cpu: "2"}, limits: {memory: 8Gi}}}
      - {op: remove, path: /spec/template/spec/tolerations}
      # /healthz fails while NATS is away. The server reconnects by itself, so a restart would not
      # help, and it must stay in its Service to queue runs, serve reports and raise the alert.
      - {op: replace, path: /spec/template/spec/containers/0/startupProbe, value: {grpc: {port: 7460}, periodSeconds: 5, failureThreshold: 60}}
      - {op: replace, path: /spec/template/spec/containers/0/readinessProbe, value: {grpc: {port: 7460}, timeoutSeconds: 5}}
      - {op: replace, path: /spec/template/spec/containers/0/livenessProbe, value: {grpc: {port: 7460}, timeoutSeconds: 5, failureThreshold: 12}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: nats-token, mountPath: /run/secrets/nats, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: nats-token, secret: {secretName: zooparity-nats-token}}

# openssl rand -hex 32 >token && kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - service.yaml
  - benchmark.yaml

# Your own build of deploy/docker/Dockerfile, with CUDA.
images:
  - name: zooparity
    newName: registry.example.com/zooparity
    newTag: cuda

# The secret's name follows its content, so a new token restarts the server.
secretGenerator:
  - name: zooparity-token
    files: [token]

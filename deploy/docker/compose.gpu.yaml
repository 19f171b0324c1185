# docker compose -f compose.yaml -f compose.gpu.yaml up --detach
# The host needs the NVIDIA Container Toolkit.
services:
  zooparity:
    image: zooparity:cuda
    build:
      args:
        BUILD_IMAGE: nvidia/cuda:12.8.1-cudnn-devel-ubuntu24.04
        RUNTIME_IMAGE: nvidia/cuda:12.8.1-cudnn-runtime-ubuntu24.04
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

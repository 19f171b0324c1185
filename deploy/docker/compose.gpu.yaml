# docker compose -f compose.yaml -f compose.gpu.yaml up --detach
# The host needs the NVIDIA Container Toolkit, and a driver for CUDA 13. The images have cuDNN 9.14.
services:
  zooparity:
    image: zooparity:cuda
    build:
      args:
        BUILD_IMAGE: nvidia/cuda:13.0.2-cudnn-devel-ubuntu24.04
        RUNTIME_IMAGE: nvidia/cuda:13.0.2-cudnn-runtime-ubuntu24.04
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

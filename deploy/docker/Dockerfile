# From the root of the repository:
#
#   docker build -f deploy/docker/Dockerfile -t zooparity .
#
# For the cudnn backend, give both images as compose.gpu.yaml does. They must be of the same
# release, since the package depends on the libraries that it was built with.
ARG BUILD_IMAGE=debian:12
ARG RUNTIME_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
# With it, the build takes the current oneDNN from conda-forge and not the system's old one.
COPY --from=mambaorg/micromamba:2.3.2 /bin/micromamba /usr/local/bin/
WORKDIR /source
COPY . .
RUN scripts/package deb

FROM ${RUNTIME_IMAGE}
# curl serves health checks, and CI jobs that use this image as their client.
RUN --mount=from=build,source=/source/build,target=/packages \
    apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
       ca-certificates curl /packages/zooparity_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/zooparity zooparity

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/zooparity
VOLUME /var/lib/zooparity
EXPOSE 7460 7461
ENTRYPOINT ["zooparity"]
CMD ["serve", "--listen", "0.0.0.0:7460", "--metrics-listen", "0.0.0.0:7461", \
     "--public-url", "http://127.0.0.1:7461", "--state", "/var/lib/zooparity", \
     "--token-file", "/run/secrets/token"]

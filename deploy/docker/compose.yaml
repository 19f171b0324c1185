# The server, Prometheus and Grafana, all on loopback. See docs/guides/deploying.md.
name: zooparity

services:
  zooparity:
    image: zooparity
    pull_policy: build
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    command:
      - serve
      - --listen=0.0.0.0:7460
      - --metrics-listen=0.0.0.0:7461
      - --public-url=${ZOOPARITY_PUBLIC_URL:-http://127.0.0.1:7461}
      - --state=/var/lib/zooparity
      - --token-file=/run/secrets/token
    # Longer than --drain, which is 60 by default.
    stop_grace_period: 90s
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7461/healthz"]
    ports: ["127.0.0.1:7460:7460", "127.0.0.1:7461:7461"]
    secrets: [token]
    volumes: ["state:/var/lib/zooparity"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      # It shares the disk with the history. Beyond this size it forgets its oldest samples.
      - --storage.tsdb.retention.size=${PROMETHEUS_SIZE:-20GB}
    ports: ["127.0.0.1:9090:9090"]
    secrets: [token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.5
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: >-
        /usr/share/zooparity/deploy/grafana/dashboards/zooparity-overview.json
    ports: ["127.0.0.1:3000:3000"]
    secrets: [grafana_password]
    volumes:
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/dashboards:/usr/share/zooparity/deploy/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

# From the environment or .env. A file would keep its owner, and no container runs as that user.
secrets:
  token:
    environment: ZOOPARITY_TOKEN
  grafana_password:
    environment: GRAFANA_PASSWORD

volumes:
  state:
  prometheus:
  grafana:

# Compose's. ../prometheus/prometheus.yml shows how to add TLS, an Alertmanager or a Pushgateway.
global:
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: zooparity
    scrape_interval: 30s
    scrape_timeout: 20s
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["zooparity:7461"]

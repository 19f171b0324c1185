# prometheus --config.file=deploy/prometheus/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  evaluation_interval: 30s

rule_files:
  - alerts.yml

# To be told of alerts, name an Alertmanager.
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["127.0.0.1:9093"]

scrape_configs:
  # The alerts and the dashboards know the server by this job's name.
  - job_name: zooparity
    # The gauges change only when a run ends, and there are thousands of them for each model.
    scrape_interval: 30s
    scrape_timeout: 20s
    static_configs:
      - targets: ["127.0.0.1:7461"]

    # For a server with --token-file. This file holds one token and nothing else.
    # authorization:
    #   credentials_file: /etc/prometheus/zooparity/token

    # For a server with --tls-cert. The last two lines are for one with --tls-client-ca.
    # scheme: https
    # tls_config:
    #   ca_file: /etc/prometheus/zooparity/ca.pem
    #   cert_file: /etc/prometheus/zooparity/client.pem
    #   key_file: /etc/prometheus/zooparity/client.key

  # For clients with --pushgateway. Their series keep the job that they were pushed under.
  # - job_name: pushgateway
  #   honor_labels: true
  #   scrape_interval: 30s
  #   scrape_timeout: 20s
  #   static_configs:
  #     - targets: ["127.0.0.1:9091"]

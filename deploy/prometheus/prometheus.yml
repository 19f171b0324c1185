# prometheus --config.file=deploy/prometheus/prometheus.yml --web.listen-address=127.0.0.1:9090
scrape_configs:
  - job_name: zooparity
    # The gauges change only when a run ends, and there are thousands of them for each model.
    scrape_interval: 30s
    scrape_timeout: 20s
    static_configs:
      - targets: ["127.0.0.1:7461"]

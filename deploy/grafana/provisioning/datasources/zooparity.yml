apiVersion: 1
datasources:
  - name: zooparity
    # The dashboards name this uid, since provisioning from files fills in no placeholder.
    uid: zooparity-prometheus
    type: prometheus
    access: proxy
    # From Grafana's environment.
    url: $PROMETHEUS_URL
    jsonData:
      # The scrape interval.
      timeInterval: 30s

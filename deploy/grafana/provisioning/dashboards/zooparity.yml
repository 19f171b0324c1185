apiVersion: 1
providers:
  - name: zooparity
    folder: zooparity
    type: file
    options:
      # Where the Debian package puts them, and Compose mounts them.
      path: /usr/share/zooparity/deploy/grafana/dashboards

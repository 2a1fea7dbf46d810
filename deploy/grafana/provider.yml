apiVersion: 1
providers:
  - name: onset
    type: file
    options:
      path: /etc/grafana/dashboards

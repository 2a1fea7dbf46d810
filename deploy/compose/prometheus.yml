global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: node
    static_configs:
      - targets: ["node-exporter:9100"]
  - job_name: onset
    authorization:
      credentials_file: /run/secrets/read-token
    # One address, or one for each instance of a cluster.
    dns_sd_configs:
      - { names: [onset], type: A, port: 7420 }
  - job_name: onset-bands
    honor_labels: true
    metrics_path: /v1/networks/hosts/bands
    params:
      sensors: ["*/node_load1{*", "*/node_memory_MemAvailable_bytes{*", "*/node_network_*_bytes_total{*"]
    authorization:
      credentials_file: /run/secrets/read-token
    static_configs:
      - targets: ["onset:7420"]

remote_write:
  - url: http://onset:7420/api/v1/write?network=hosts
    authorization:
      credentials_file: /run/secrets/ingest-token
    # onset's own metrics move whenever it raises an alarm, so they must not feed it.
    write_relabel_configs:
      - { source_labels: [job], regex: node, action: keep }
      - { source_labels: [__name__], regex: "node_.*", action: keep }

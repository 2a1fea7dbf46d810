# onset watching node-exporter through Prometheus, with Alertmanager and Grafana. Run ./make-env first.
name: onset

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  onset:
    <<: *service
    build: ../..
    image: onset
    pull_policy: build
    environment:
      ONSET_TOKEN: ${ONSET_TOKEN:?run ./make-env}
      ONSET_CONFIG: /etc/onset/onset.toml
    secrets: [ingest-token, read-token]
    volumes:
      - ./onset.toml:/etc/onset/onset.toml:ro
      - onset:/var/lib/onset
    ports: ["127.0.0.1:7420:7420"]
    stop_grace_period: 30s

  node-exporter:
    <<: *service
    image: prom/node-exporter:v1.9.1

  prometheus:
    <<: *service
    image: prom/prometheus:v3.13.5
    secrets: [ingest-token, read-token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.35.0
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - ./onset.tmpl:/etc/alertmanager/onset.tmpl:ro
      - alertmanager:/alertmanager
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    <<: *service
    image: grafana/grafana:13.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-env}
    volumes:
      - ../grafana/datasource.yml:/etc/grafana/provisioning/datasources/onset.yml:ro
      - ../grafana/provider.yml:/etc/grafana/provisioning/dashboards/onset.yml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/onset.json:ro
      - ../grafana/bands.json:/etc/grafana/dashboards/bands.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

secrets:
  ingest-token:
    environment: ONSET_INGEST_TOKEN
  read-token:
    environment: ONSET_READ_TOKEN

volumes:
  onset:
  prometheus:
  alertmanager:
  grafana:

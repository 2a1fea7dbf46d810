image:
  # Where you pushed the image that the Dockerfile builds. Required.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullSecrets: []

# Where people reach the dashboard, for the links in notifications. By default, the Service.
publicUrl: ""

# The rest of the server's config: [[notify]], [[mqtt]], [[tokens]] and [limits], as TOML.
config: ""

# Network files by name, such as `plant.toml`, each defined at every start.
networks: {}

# A Secret with the keys admin-token, ingest-token, read-token and, for a cluster, nats-password. Without one the
# chart makes them at install and keeps them through upgrades. Tools that only render, such as Argo CD, need one.
existingSecret: ""

# More Secrets. Their keys become files in /etc/onset, so `secret_file = "KEY"` finds them.
extraSecrets: []

extraEnv: []

# Of a single server.
storage:
  size: 10Gi
  className: ""

cluster:
  enabled: false
  replicas: 3
  nats:
    # Your own JetStream, with its credentials in extraEnv. Without it the chart runs three NATS servers.
    url: ""
    image: nats:2.15-alpine
    storage:
      size: 10Gi
      className: ""
    resources:
      requests: { cpu: 100m, memory: 256Mi }

service:
  type: ClusterIP
  port: 7420

# For the Prometheus operator. The job is called `onset`, as the alerting rules expect.
serviceMonitor:
  enabled: false
  labels: {}

resources:
  requests: { cpu: 100m, memory: 256Mi }
nodeSelector: {}
tolerations: []

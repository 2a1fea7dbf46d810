# Three instances on three NATS servers: docker compose -f compose.yaml -f cluster.yaml up -d
x-joins: &joins
  ONSET_NATS: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
  ONSET_NATS_USER: onset
  # What each NATS server may store: 10 GiB, unless .env says otherwise.
  ONSET_NATS_MAX_BYTES: &max-bytes ${NATS_MAX_BYTES:-10737418240}
  ONSET_NATS_PASSWORD: ${NATS_PASSWORD:?run ./make-env}

x-instance: &instance
  # All state is in NATS.
  volumes: !override
    - ./onset.toml:/etc/onset/onset.toml:ro
  # Prometheus writes to any of them, and scrapes them all.
  networks:
    default:
      aliases: [onset]

x-another: &another
  <<: *instance
  extends: { file: compose.yaml, service: onset }
  build: !reset null
  pull_policy: never

x-nats: &nats
  image: nats:2.15-alpine
  command: [--config, /etc/nats/onset.conf]
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# NATS reads a variable as config, so text needs quotes of its own.
x-nats-settings: &nats-settings
  NATS_PASSWORD: '"${NATS_PASSWORD}"'
  NATS_MAX_BYTES: *max-bytes
  NATS_ROUTES: >-
    ["nats://onset:${NATS_PASSWORD}@nats-1:6222", "nats://onset:${NATS_PASSWORD}@nats-2:6222",
    "nats://onset:${NATS_PASSWORD}@nats-3:6222"]

services:
  onset:
    <<: *instance
    environment: { <<: *joins, ONSET_INSTANCE: onset-1 }
  onset-2:
    <<: *another
    environment: { <<: *joins, ONSET_INSTANCE: onset-2 }
    ports: !override ["127.0.0.1:7421:7420"]
  onset-3:
    <<: *another
    environment: { <<: *joins, ONSET_INSTANCE: onset-3 }
    ports: !override ["127.0.0.1:7422:7420"]

  nats-1:
    <<: *nats
    environment: { <<: *nats-settings, NATS_NAME: nats-1 }
    volumes: [&conf "../helm/onset/nats.conf:/etc/nats/onset.conf:ro", "nats-1:/data"]
  nats-2:
    <<: *nats
    environment: { <<: *nats-settings, NATS_NAME: nats-2 }
    volumes: [*conf, "nats-2:/data"]
  nats-3:
    <<: *nats
    environment: { <<: *nats-settings, NATS_NAME: nats-3 }
    volumes: [*conf, "nats-3:/data"]

volumes:
  nats-1:
  nats-2:
  nats-3:

# (umask 077; infra/new-env HOST > .env) && docker compose up -d --build
# Further ARENA_* settings go in arena.env. See docs/guides/deploying.md.
# Ports speak plain HTTP and bypass the host's firewall, so they are on loopback unless .env sets
# LISTEN_ADDRESS.
name: robot-arena

x-environment: &environment
  ARENA_DATABASE_URL: ${ARENA_DATABASE_URL:?make .env with infra/new-env}
  ARENA_REDIS_URL: ${ARENA_REDIS_URL:?}
  ARENA_S3_ENDPOINT_URL: http://garage:3900
  ARENA_S3_PUBLIC_URL: ${ARENA_S3_PUBLIC_URL:-http://${PUBLIC_HOST:?}:3900}
  ARENA_S3_REGION: garage
  ARENA_S3_BUCKET: arena
  ARENA_S3_ACCESS_KEY_ID: ${ARENA_S3_ACCESS_KEY_ID:?}
  ARENA_S3_SECRET_ACCESS_KEY: ${ARENA_S3_SECRET_ACCESS_KEY:?}

x-image: &image
  image: robot-arena
  pull_policy: never
  env_file: [{path: arena.env, required: false}]
  environment: *environment
  init: true
  read_only: true
  # On disk, since uploads and videos being checked pass through it.
  volumes: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-service: &service
  <<: *image
  restart: unless-stopped
  stop_grace_period: 45s
  depends_on:
    migrate: {condition: service_completed_successfully}
    bucket: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck: &healthcheck
    # Through a shell, since Podman splits a CMD check's arguments at their spaces.
    test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:9100/healthz')"
    interval: 15s
    timeout: 10s
    start_period: 60s

x-store: &store
  restart: unless-stopped
  logging: *logging

services:
  broker:
    <<: *service
    command: [arena, serve, broker]
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:8400:8400"]
    healthcheck:
      <<: *healthcheck
      test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:8400/readyz')"
  relay:
    <<: *service
    command: [arena, serve, relay]
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:8401:8401"]
    # It lets open sessions finish, for up to ARENA_RELAY_DRAIN_SECONDS.
    stop_grace_period: 930s
  broker-worker:
    <<: *service
    command: [arena, serve, broker-worker]
  ingest:
    <<: *service
    command: [arena, serve, ingest]
  ranking:
    <<: *service
    command: [arena, serve, ranking]
  reports:
    <<: *service
    command: [arena, serve, reports]
  ledger:
    <<: *service
    command: [arena, serve, ledger]

  migrate:
    <<: *image
    build: {context: ., dockerfile: infra/Dockerfile}
    command: [arena, migrate]
    environment:
      <<: *environment
      ARENA_OPERATOR_TOKEN: ${ARENA_OPERATOR_TOKEN:?}
    depends_on:
      postgres: {condition: service_healthy}
  bucket:
    <<: *image
    command: [python, /opt/garage/set_up.py]
    environment:
      <<: *environment
      GARAGE_ADMIN_URL: http://garage:3903
      GARAGE_ADMIN_TOKEN: ${GARAGE_ADMIN_TOKEN:?}
    depends_on:
      garage: {condition: service_healthy}

  postgres:
    <<: *store
    image: postgres:18
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: arena
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    shm_size: 256mb
    volumes: [postgres:/var/lib/postgresql]
    healthcheck:
      # By TCP, which the image's first, temporary server does not open.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, arena]
      interval: 5s
      start_period: 60s
  redis:
    <<: *store
    image: redis:8
    # It holds nothing that the database does not, so it saves nothing.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?}", --save, "",
              --maxmemory-policy, noeviction]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
  garage:
    <<: *store
    image: dxflrs/garage:v2.2.0
    environment:
      GARAGE_RPC_SECRET: ${GARAGE_RPC_SECRET:?}
      GARAGE_ADMIN_TOKEN: ${GARAGE_ADMIN_TOKEN:?}
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:3900:3900"]
    volumes:
      - ./infra/garage/garage.toml:/etc/garage.toml:ro
      - garage:/var/lib/garage
    healthcheck:
      test: [CMD, /garage, status]
      interval: 10s

  prometheus:
    <<: *store
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./infra/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
  grafana:
    <<: *store
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./infra/grafana/datasource.yml:/etc/grafana/provisioning/datasources/arena.yml:ro
      - ./infra/grafana/provider.yml:/etc/grafana/provisioning/dashboards/arena.yml:ro
      - ./infra/grafana/dashboard.json:/etc/grafana/dashboards/arena.json:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  postgres:
  garage:
  prometheus:
  grafana:

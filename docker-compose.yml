# The lab set-up. `make docker` writes .env and starts it; docs/deployment.md is the manual.
#
# `make stack` runs these same commands without Docker. For that, a service listens on the port
# that it publishes, and sets here, not in its image, every variable that it needs.
name: petri

x-confined: &confined
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # rotates

x-petri: &petri
  <<: *confined
  build: {context: ., dockerfile: infra/petri.Dockerfile}
  tmpfs: ["/scratch:mode=1777"]

x-lab: &lab
  TZ: ${PETRI_TIMEZONE:-UTC}
  PETRI_TIMEZONE: ${PETRI_TIMEZONE:-}
  PETRI_HOME: /config
  PETRI_DATABASE_URL: postgresql://petri:${WORKER_DB_PASSWORD:?run make docker}@postgres:${DB_PORT:-5432}/petri
  PETRI_S3_ENDPOINT: http://minio:${S3_PORT:-9000}
  PETRI_S3_ACCESS_KEY: petri
  PETRI_S3_SECRET_KEY: ${WORKER_S3_PASSWORD:?run make docker}

x-client: &client
  <<: *lab
  PETRI_SERVER_URL: http://server:${UI_PORT:-4200}
  PREFECT_API_AUTH_STRING: staff:${UI_PASSWORD:?run make docker}
  PREFECT_UI_URL: &ui-url ${UI_URL:-http://127.0.0.1:${UI_PORT:-4200}}
  PREFECT_HOME: /scratch/prefect
  HF_HOME: /cache/huggingface

x-check: &check
  interval: 30s
  timeout: 10s
  retries: 3
  start_period: 5m
  start_interval: 2s

x-worker: &worker
  <<: *petri
  environment: *client
  volumes: ["./config:/config:ro", "hub-cache:/cache"]
  stop_grace_period: 45s
  depends_on:
    deploy: {condition: service_completed_successfully}

x-gpu-worker: &gpu-worker
  <<: *worker
  # One name for both kinds, so that Compose refuses to run the two together.
  container_name: ${COMPOSE_PROJECT_NAME}-gpu-worker
  command: [petri, worker, gpu]
  shm_size: 2gb
  healthcheck: {<<: *check, test: [CMD, healthy, pool, gpu]}

services:
  postgres:
    <<: *confined
    build:
      context: .
      dockerfile: infra/conda.Dockerfile
      args: {PACKAGE: postgresql=18.6}
    command: [start-postgres, -h, 0.0.0.0]
    environment:
      PGDATA: /data/cluster
      PGPORT: ${DB_PORT:-5432}
      ADMIN_DB_PASSWORD: ${ADMIN_DB_PASSWORD:?run make docker}
    ports: ["${DB_ADDRESS:-127.0.0.1}:${DB_PORT:-5432}:${DB_PORT:-5432}"]
    volumes: ["postgres:/data"]
    shm_size: 256mb
    # SIGTERM would wait for every client to leave.
    stop_signal: SIGINT
    stop_grace_period: 60s
    healthcheck:
      <<: *check
      test: [CMD, pg_isready, --dbname, "postgresql://postgres@postgres:${DB_PORT:-5432}"]

  minio:
    <<: *confined
    build:
      context: .
      dockerfile: infra/conda.Dockerfile
      args: {PACKAGE: minio-server=2025.01.20.14.49.07}
    command:
      - minio
      - server
      - /data
      - --address=0.0.0.0:${S3_PORT:-9000}
      - --console-address=0.0.0.0:${CONSOLE_PORT:-9001}
    environment:
      MINIO_ROOT_USER: admin
      MINIO_ROOT_PASSWORD: ${ADMIN_S3_PASSWORD:?run make docker}
      MINIO_BROWSER_REDIRECT_URL: ${CONSOLE_URL:-}
      MINIO_API_CORS_ALLOW_ORIGIN: ${CONSOLE_URL:-http://127.0.0.1:${CONSOLE_PORT:-9001}}
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
    ports:
      - ${S3_ADDRESS:-127.0.0.1}:${S3_PORT:-9000}:${S3_PORT:-9000}
      - ${CONSOLE_ADDRESS:-127.0.0.1}:${CONSOLE_PORT:-9001}:${CONSOLE_PORT:-9001}
    volumes: ["minio:/data"]
    healthcheck:
      <<: *check
      test: [CMD, healthy, url, "http://minio:${S3_PORT:-9000}/minio/health/cluster"]

  # Databases, migrations, the bucket and the accounts. No other client has the admin passwords.
  setup:
    <<: *petri
    restart: "no"
    command: [petri, setup]
    environment:
      <<: *lab
      ADMIN_DB_PASSWORD: ${ADMIN_DB_PASSWORD:?run make docker}
      ADMIN_S3_PASSWORD: ${ADMIN_S3_PASSWORD:?run make docker}
      SERVER_DB_PASSWORD: ${SERVER_DB_PASSWORD:?run make docker}
      READER_PASSWORD: ${READER_PASSWORD:?run make docker}
      STAFF_PASSWORD: ${STAFF_PASSWORD:?run make docker}
    volumes: ["./config:/config:ro"]
    depends_on:
      postgres: {condition: service_healthy}
      minio: {condition: service_healthy}

  server:
    <<: *petri
    command: [prefect, server, start, --host, 0.0.0.0, --port, "${UI_PORT:-4200}"]
    environment:
      TZ: ${PETRI_TIMEZONE:-UTC}
      PREFECT_HOME: /scratch/prefect
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${SERVER_DB_PASSWORD:?run make docker}@postgres:${DB_PORT:-5432}/prefect
      PREFECT_SERVER_API_AUTH_STRING: staff:${UI_PASSWORD:?run make docker}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: *ui-url
      PREFECT_UI_URL: *ui-url
      PREFECT_UI_API_URL: /api
      PREFECT_UI_STATIC_DIRECTORY: /scratch/ui
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      DO_NOT_TRACK: "1"
    ports: ["${UI_ADDRESS:-127.0.0.1}:${UI_PORT:-4200}:${UI_PORT:-4200}"]
    stop_grace_period: 30s
    healthcheck:
      <<: *check
      test: [CMD, healthy, url, "http://server:${UI_PORT:-4200}/api/ready"]
    depends_on:
      setup: {condition: service_completed_successfully}

  # The half of the set-up that needs the server: pools, deployments and notifications.
  deploy:
    <<: *petri
    restart: "no"
    command: [petri, deploy]
    environment:
      <<: *client
      PETRI_NOTIFY_URL: ${PETRI_NOTIFY_URL:-}
      PETRI_BACKUP_FOLDER: &backups ${BACKUP_FOLDER:+/backups}
    volumes: ["./config:/config:ro"]
    depends_on:
      server: {condition: service_healthy}

  cpu-worker:
    <<: *worker
    command: [petri, worker, cpu]
    environment:
      <<: *client
      PETRI_BACKUP_FOLDER: *backups
    volumes: ["./config:/config:ro", "hub-cache:/cache", "${BACKUP_FOLDER:-backups}:/backups"]
    healthcheck: {<<: *check, test: [CMD, healthy, pool, cpu]}

  gpu-worker:
    <<: *gpu-worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

  gpu-worker-no-card:
    <<: *gpu-worker
    profiles: [no-gpu]

volumes:
  postgres:
  minio:
  hub-cache:
  backups:

# One `gpu` worker on another host than the services. See "Adding a GPU host" in docs/deployment.md.
name: petri-gpu-host

services:
  gpu-worker:
    build: {context: ., dockerfile: infra/petri.Dockerfile}
    command: [petri, worker, gpu]
    environment:
      TZ: ${PETRI_TIMEZONE:-UTC}
      PETRI_TIMEZONE: ${PETRI_TIMEZONE:-}
      PETRI_HOME: /config
      PETRI_DATABASE_URL: postgresql://petri:${WORKER_DB_PASSWORD:?copy it from the lab host}@${LAB_HOST:?name the lab host in .env}:${DB_PORT:-5432}/petri
      PETRI_S3_ENDPOINT: ${S3_URL:-http://${LAB_HOST}:${S3_PORT:-9000}}
      PETRI_S3_ACCESS_KEY: petri
      PETRI_S3_SECRET_KEY: ${WORKER_S3_PASSWORD:?copy it from the lab host}
      PETRI_SERVER_URL: &server ${UI_URL:-http://${LAB_HOST}:${UI_PORT:-4200}}
      PREFECT_API_AUTH_STRING: staff:${UI_PASSWORD:?copy it from the lab host}
      PREFECT_UI_URL: *server
      PREFECT_HOME: /scratch/prefect
      HF_HOME: /cache/huggingface
    volumes: ["./config:/config:ro", "hub-cache:/cache"]
    tmpfs: ["/scratch:mode=1777"]
    shm_size: 2gb
    init: true
    restart: unless-stopped
    stop_grace_period: 45s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: {driver: local}
    healthcheck:
      test: [CMD, healthy, pool, gpu]
      interval: 30s
      timeout: 10s
      retries: 3
      start_period: 5m
      start_interval: 2s
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

volumes:
  hub-cache:

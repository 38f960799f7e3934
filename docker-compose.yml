# make credentials && docker compose up --detach --wait
# With no GPU, add: -f docker-compose.yml -f infra/compose.no-gpu.yml
name: greedy

# A start script says what to do if these files are missing.
x-client-secrets: &client-secrets {path: "${GREEDY_STACK:-.stack}/clients.env", required: false}
x-server-secrets: &server-secrets {path: "${GREEDY_STACK:-.stack}/servers.env", required: false}

x-health: &health {interval: 15s, timeout: 10s, retries: 5, start_period: 180s}

x-s3: &s3-settings
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1

x-greedy: &greedy
  image: greedy:0.1.0
  pull_policy: never
  init: true
  restart: unless-stopped

x-worker: &worker
  <<: *greedy
  env_file: [*client-secrets]
  environment: &worker-settings
    <<: *s3-settings
    PREFECT_API_URL: http://prefect:4200/api
    MLFLOW_TRACKING_URI: http://mlflow:5000
    GREEDY_STORE: s3://greedy/store
    GREEDY_ALLOWED_DATA: ${GREEDY_ALLOWED_DATA:-s3://greedy}
    GREEDY_ALLOWED_MODELS: ${GREEDY_ALLOWED_MODELS:-}
    GREEDY_CPU_RUNS: ${GREEDY_CPU_RUNS:-4}
    # Each of these is passed on if the shell or .env sets it.
    GREEDY_CHECKPOINT_SECONDS:
    GREEDY_CUDA_GRAPHS:
    GREEDY_RETRY_SECONDS:
    HF_ENDPOINT:
    HF_HUB_OFFLINE:
    HF_TOKEN:
  depends_on:
    prefect: {condition: service_healthy}
    mlflow: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]

services:
  postgres:
    image: postgres:18.6
    entrypoint: /infra/start-postgres.sh
    restart: unless-stopped
    env_file: [*server-secrets]
    environment: {GREEDY_DATA: /var/lib/postgresql, GREEDY_POSTGRES_BIND: 0.0.0.0}
    volumes: ["./infra:/infra:ro", "postgres:/var/lib/postgresql"]
    ports: ["127.0.0.1:${GREEDY_POSTGRES_PORT:-5432}:5432"]  # for backups
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, greedy]

  s3:
    image: chrislusf/seaweedfs:4.18
    entrypoint: /infra/start-s3.sh
    init: true
    restart: unless-stopped
    env_file: [*client-secrets, *server-secrets]
    environment: {GREEDY_DATA: /data, GREEDY_BIND: 0.0.0.0, GREEDY_CERTIFICATE: /run/secrets/s3}
    secrets: [s3]
    volumes: ["./infra:/infra:ro", "s3:/data"]
    ports: ["${GREEDY_BIND:-127.0.0.1}:${GREEDY_S3_PORT:-8333}:8333"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  prefect:
    <<: *greedy
    build: {context: ., dockerfile: infra/Dockerfile}  # once: the other services use the same image
    command: /app/infra/start-prefect.sh
    env_file: [*client-secrets, *server-secrets]
    environment: {GREEDY_BIND: 0.0.0.0, GREEDY_POSTGRES_ADDRESS: "postgres:5432"}
    ports: ["${GREEDY_BIND:-127.0.0.1}:${GREEDY_PREFECT_PORT:-4200}:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/ready')"]

  mlflow:
    <<: *greedy
    command: /app/infra/start-mlflow.sh
    env_file: [*client-secrets, *server-secrets]
    environment:
      <<: *s3-settings
      GREEDY_BIND: 0.0.0.0
      GREEDY_HOST: ${GREEDY_HOST:-localhost}
      GREEDY_POSTGRES_ADDRESS: postgres:5432
    ports: ["${GREEDY_BIND:-127.0.0.1}:${GREEDY_MLFLOW_PORT:-5000}:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    healthcheck:
      <<: *health
      # A real call, by the name that workers use: /health answers even when the API refuses that name.
      test:
        - CMD
        - python
        - -c
        - >-
          import httpx, os;
          login = os.environ['MLFLOW_TRACKING_USERNAME'], os.environ['MLFLOW_TRACKING_PASSWORD'];
          httpx.get('http://mlflow:5000/api/2.0/mlflow/experiments/search?max_results=1', auth=login).raise_for_status()

  cpu-worker:
    <<: *worker
    command: /app/infra/start-worker.sh cpu --with-healthcheck

  gpu-worker:
    <<: *worker
    command: /app/infra/start-worker.sh gpu --with-healthcheck
    environment:
      <<: *worker-settings
      GREEDY_DEVICE: cuda  # so that it fails if PyTorch can't use the card
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

secrets:
  s3: {file: "${GREEDY_STACK:-.stack}/s3.pem"}

volumes:
  postgres:
  s3:

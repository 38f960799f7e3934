# The Prefect server, the MLflow server and the workers: one image, one start script each.
FROM python:3.11.7-slim-bookworm

# Greedy compiles its fastest CPU step on first use.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*

WORKDIR /app
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[stack,audio,catboost,export,hub,ray]" \
    && useradd --create-home --uid 1000 greedy \
    && install --directory --owner greedy /data

# /app belongs to root, so all that a process writes goes to /data. Kubernetes checks a user only by its number.
USER 1000
WORKDIR /data
ENV GREEDY_DATA=/data GREEDY_HOME=/data PYTHONUNBUFFERED=1
CMD ["/app/infra/start-worker.sh", "cpu"]

#!/bin/sh
# A worker: start-worker.sh cpu|gpu. It needs the settings of .env, and no disk in common with anything else.
set -eu
pool=${1:?name the pool: cpu or gpu}
: "${PREFECT_API_URL:?is not set: load the .env of the stack}"
limit=1  # a GPU holds one job
[ "$pool" = cpu ] && limit=${GREEDY_CPU_RUNS:-4}

export GREEDY_HOME="${GREEDY_DATA:-$PWD/.greedy/$pool-worker}"
export PREFECT_HOME="$GREEDY_HOME/prefect" PREFECT_WORKER_QUERY_SECONDS=2 PREFECT_WORKER_PREFETCH_SECONDS=0
export PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=1
# A killed run can't tidy up, so its temporary files go when the worker next starts.
export TMPDIR="$GREEDY_HOME/tmp"
rm -rf "$TMPDIR"
mkdir -p "$TMPDIR" "$PREFECT_HOME"
cd "$GREEDY_HOME"

exec prefect worker start --pool "$pool" --type process --limit "$limit" --install-policy never

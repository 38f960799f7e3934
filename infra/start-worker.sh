#!/bin/sh
# A worker: start-worker.sh cpu|gpu [OPTIONS]. It needs the settings of .env, and no disk in common with anything else.
set -eu
pool=${1:?name the pool: cpu or gpu}
shift
: "${PREFECT_API_URL:?is not set: load the .env of the stack}"
template="$(cd "$(dirname "$0")" && pwd)/process-pool.json"
limit=1  # a GPU holds one job
[ "$pool" = cpu ] && limit=${GREEDY_CPU_RUNS:-4}

export GREEDY_HOME="${GREEDY_DATA:-$PWD/.greedy/$pool-worker}"
export PREFECT_HOME="$GREEDY_HOME/prefect" PREFECT_WORKER_QUERY_SECONDS=2 PREFECT_WORKER_PREFETCH_SECONDS=0
# The pool's template reads this. Prefect's default launcher is slower, and its runs outlive the worker.
export GREEDY_ENGINE="python -m prefect.engine" PREFECT_WORKER_HEARTBEAT_SECONDS=15
export PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=1
# A killed run can't tidy up, so its temporary files go when the worker next starts.
export TMPDIR="$GREEDY_HOME/tmp"
rm -rf "$TMPDIR"
mkdir -p "$TMPDIR" "$PREFECT_HOME"
cd "$GREEDY_HOME"

if [ "$pool" = gpu ]; then
    # A worker that was given a card must not fall back to the CPU.
    case ${CUDA_VISIBLE_DEVICES:-} in "" | -1) ;; *) export GREEDY_DEVICE="${GREEDY_DEVICE:-cuda}" ;; esac
    name=$(python -m greedy_tasks.training.devices)  # this fails if the device can't be used
    set -- --name "$name" "$@"
fi

if [ "$(uname)" = Linux ]; then  # elsewhere a fork may not use the system's libraries
    export GREEDY_ENGINE="python -m greedy_flows.team.fork_server start" GREEDY_FORKS="$TMPDIR/forks/$$"
    mkdir -m 700 "$TMPDIR/forks"
    python -m greedy_flows.team.fork_server serve &
fi

exec prefect worker start --pool "$pool" --type process --limit "$limit" --install-policy never \
    --base-job-template "$template" "$@"

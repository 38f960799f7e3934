#!/bin/sh
# PostgreSQL, with a database each for Prefect, MLflow and MLflow's accounts.
set -eu
: "${GREEDY_POSTGRES_PASSWORD:?is not set: make credentials writes it}"
whole="${GREEDY_DATA:?}/pgdata"
export PGDATA="$whole"
if [ ! -f "$whole/PG_VERSION" ]; then  # it is made aside, so that a first start that is killed leaves nothing half made
    PGDATA="$whole.new"
    rm -rf "$PGDATA"
fi
mkdir -p "$PGDATA"

as_owner=
if [ "$(id -u)" = 0 ]; then  # PostgreSQL refuses to run as root
    owner=nobody
    id postgres >/dev/null 2>&1 && owner=postgres
    chown -R "$owner" "$PGDATA"
    as_owner="setpriv --reuid=$owner --regid=$(id -g "$owner") --clear-groups"
    if ! $as_owner sh -c 'test -w "$PGDATA" && test -x "$0"' "$(command -v postgres)" 2>/dev/null; then
        # The checkout or the state is inside a private folder, which that user must be able to pass through.
        keep=+dac_read_search
        as_owner="$as_owner --inh-caps=$keep --ambient-caps=$keep --securebits=+no_setuid_fixup"
    fi
fi

sql() { $as_owner postgres --single -c log_min_error_statement=panic postgres >/dev/null; }

if [ "$PGDATA" != "$whole" ]; then
    $as_owner initdb --username=greedy --auth=reject --encoding=UTF8 --no-locale --no-instructions >/dev/null
    printf 'CREATE DATABASE %s\n' prefect mlflow mlflow_auth | sql
    echo "host all all all scram-sha-256" >"$PGDATA/pg_hba.conf"
    [ ! -d "$whole" ] || rmdir "$whole"
    mv "$PGDATA" "$whole"
    PGDATA="$whole"
fi
# Set at every start, so that a new password needs only a restart.
echo "ALTER ROLE greedy PASSWORD '$GREEDY_POSTGRES_PASSWORD'" | sql

# The database has no clients beyond the servers and backups, so GREEDY_BIND doesn't open it.
exec $as_owner postgres -h "${GREEDY_POSTGRES_BIND:-127.0.0.1}" -p "${GREEDY_POSTGRES_PORT:-5432}" \
    -c unix_socket_directories= -c log_checkpoints=off

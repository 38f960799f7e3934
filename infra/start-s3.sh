#!/bin/sh
# SeaweedFS, as an S3 server with one bucket.
set -eu
: "${AWS_SECRET_ACCESS_KEY:?is not set: make credentials writes it}"
umask 077
mkdir -p "${GREEDY_DATA:?}/objects"
cd "$GREEDY_DATA"

cat >identities.json <<JSON
{"identities": [{"name": "greedy", "actions": ["Admin", "Read", "List", "Tagging", "Write"],
  "credentials": [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
JSON

# Left alone, the filer and volume ports serve every object to anyone on this machine.
# With these, their HTTP side wants a signed token and their gRPC side a certificate.
for use in SIGNING SIGNING_READ FILER_SIGNING FILER_SIGNING_READ; do
    export "WEED_JWT_${use}_KEY=${GREEDY_S3_SIGNING_KEY:?}" "WEED_JWT_${use}_EXPIRES_AFTER_SECONDS=300"
done
export WEED_GRPC_CA="${GREEDY_CERTIFICATE:?}"
for part in MASTER VOLUME FILER S3 CLIENT; do
    export "WEED_GRPC_${part}_CERT=$GREEDY_CERTIFICATE" "WEED_GRPC_${part}_KEY=$GREEDY_CERTIFICATE"
done
: >security.toml

side=${GREEDY_S3_SIDE_PORT:-9333}  # the first of seven
master="127.0.0.1:$side.$((side + 1))"
(
    until echo s3.bucket.list | weed shell -master="$master" 2>/dev/null | grep -qw greedy; do
        echo s3.bucket.create -name greedy | weed shell -master="$master" >/dev/null 2>&1 || sleep 1
    done
) &

exec weed server -dir=objects -ip=127.0.0.1 -ip.bind=127.0.0.1 \
    -master.port="$side" -master.port.grpc=$((side + 1)) -master.telemetry=false \
    -master.volumeSizeLimitMB=1024 -master.electionTimeout=1s \
    -volume.port=$((side + 2)) -volume.port.grpc=$((side + 3)) -volume.max=0 -volume.preStopSeconds=0 \
    -filer.port=$((side + 4)) -filer.port.grpc=$((side + 5)) -filer.exposeDirectoryData=false \
    -s3 -s3.config=identities.json -s3.ip.bind="${GREEDY_BIND:-127.0.0.1}" -s3.port="${GREEDY_S3_PORT:-8333}" \
    -s3.port.grpc=$((side + 6)) -s3.port.iceberg=0 -s3.iam=false

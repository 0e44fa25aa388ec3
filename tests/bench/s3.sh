#!/bin/bash
# Benchmarks staging to and from a MinIO on loopback, beside rclone with its defaults if there is one.
#
#   tests/bench/s3.sh [RCLONE [ROUNDS]]
#
# It needs root, for a network of its own, and 5 GiB in /dev/shm, where the server, the buffer and
# rclone's files all are. Cistern's times include starting the buffer, or removing it.
# shellcheck disable=SC2016 # Some commands are for the buffer.
set -euo pipefail
self=$(realpath "$0")
rclone=${1:+$(realpath "$(command -v "$1")")} rounds=${2:-5}
cd "$(dirname "$self")/../.."
source tests/bench/lib.sh

if [[ -z ${MINIO:-} ]]; then
  build 'sandbox test'
  minio=$(tests/find-minio.sh)
  exec unshare --net env -i PATH="$PATH" MINIO="$minio" "$self" "$rclone" "$rounds"
fi

ip link set lo up
work=$(mktemp -d -p /dev/shm)
cd "$work"
export HOME=$work CISTERN_CONF=/nowhere AWS_ENDPOINT_URL=http://127.0.0.1:9000
export AWS_ACCESS_KEY_ID=benchmark AWS_SECRET_ACCESS_KEY=benchmark
printf '%s\n' '[s3]' type=s3 provider=Minio env_auth=true "endpoint=$AWS_ENDPOINT_URL" >.rclone.conf
MINIO_ROOT_USER=benchmark MINIO_ROOT_PASSWORD=benchmark MINIO_UPDATE=off MINIO_BROWSER=off \
  "$MINIO" server --address 127.0.0.1:9000 objects &>minio.log &
server=$!
trap 'kill "$server"; wait; rm -rf "$work"' EXIT

make_bucket() {
  curl -fs -X PUT --retry 30 --retry-delay 1 --retry-all-errors --aws-sigv4 aws:amz:us-east-1:s3 \
    --user benchmark:benchmark -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$AWS_ENDPOINT_URL/bucket"
}
in_buffer() { bbctl run --device device --bb 'buffer capacity=2GiB' "$@"; }
since() { jq -n "$EPOCHREALTIME - $1"; }

# Each prints its seconds.
cistern_up() {
  in_buffer --bb "stage_in source=$1 destination=\$BB_JOB" --bb "stage_out source=\$BB_JOB destination=s3://bucket/$2" \
    -- bash -c 'echo "$EPOCHREALTIME" >moment'
  since "$(<moment)"
}
cistern_down() {
  local began=$EPOCHREALTIME
  in_buffer --bb "stage_in source=s3://bucket/$2 destination=\$BB_JOB" \
    -- bash -c 'echo "$EPOCHREALTIME" >moment; diff -r "$0" "$BB_JOB" >&2' "$1"
  jq -n "$(<moment) - $began"
}
rclone_up() {
  local began=$EPOCHREALTIME
  "$rclone" copy "$1" "s3:bucket/$2"
  since "$began"
}
rclone_down() {
  local began=$EPOCHREALTIME
  "$rclone" copy "s3:bucket/$2" fetched
  since "$began"
  rm -r fetched
}

make_bucket
printf '%-24s %10s %10s %8s\n' seconds Cistern rclone speed
for shape in 1x1024M 64x8M 2000x16K; do
  mkdir files
  head -c $((${shape%x*} * $(numfmt --from=iec "${shape#*x}"))) /dev/urandom | split -a 4 -b "${shape#*x}" - files/
  for ((round = 0; round < rounds; round++)); do
    for tool in cistern ${rclone:+rclone}; do
      for way in up down; do measure "$shape.$tool.$way" "${tool}_$way" files "$shape-$tool-$round"; done
      rm -r "objects/bucket/$shape-$tool-$round"
    done
  done
  for way in up down; do
    ours=$(median "$shape.cistern.$way")
    printf '%-24s %10.2f' "$shape $way" "$ours"
    if [[ $rclone ]]; then
      theirs=$(median "$shape.rclone.$way")
      printf ' %10.2f %8.2f' "$theirs" "$(jq -n "$theirs / $ours")"
    fi
    echo
  done
  rm -r files
done

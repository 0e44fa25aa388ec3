#!/bin/bash
# Benchmarks staging under `bbctl run`, and prints each figure beside its baseline from the same run.
#
#   tests/bench/staging.sh [--rounds N] [--disk DIRECTORY] [SECTION...]
#
# The sections are large, lazy, small and scale. They need root, to drop caches, and 16 GiB under --disk
# (default: build), which holds both the device and backing storage.
# shellcheck disable=SC2016 # Directives are not for this shell.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bench/lib.sh

sections=() disk=build rounds=3
while (($#)); do
  case $1 in
    --disk) disk=${2:?$1 needs a directory} && shift ;;
    --rounds) rounds=${2:?$1 needs a number} && shift ;;
    large | lazy | small | scale) sections+=("$1") ;;
    *) sed -n '2,7s/^# \?//p' tests/bench/staging.sh >&2 && exit 2 ;;
  esac
  shift
done
((${#sections[@]})) || sections=(large lazy small scale)

build test
work=$(realpath "$(mktemp -d -p "$disk")")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir device

time_cp() {
  local began=$EPOCHREALTIME
  cp -r "$2" "$3" && sync -f "$3"
  note "$1" "$EPOCHREALTIME - $began"
}

# time_staging NAME SOURCE [DIRECTIVE]: each time includes the buffer's start or end, and a sync.
time_staging() {
  local began=$EPOCHREALTIME
  bbctl run --device device --bb 'buffer capacity=8GiB' --bb "stage_in source=$2 destination=\$BB_JOB" \
    ${3:+--bb "$3"} -- bash -c 'sync -f device; echo "$EPOCHREALTIME" >staged'
  note "$1 in" "$(<staged) - $began"
  note "$1 out" "$EPOCHREALTIME - $(<staged)"
}

large() {
  make_files large 8 $((512 << 20))
  for ((round = 0; round < rounds; round++)); do
    # A virtual machine's host may take idle memory away, and a rehearsal gets it back for the page cache.
    chill && time_cp rehearsal large copy && time_cp rehearsal copy out && rm -r copy out
    chill && time_cp 'cp in' large copy && time_cp 'cp out' copy out && rm -r copy out
    chill && time_staging large large 'stage_out source=$BB_JOB destination=out' && rm -r out
  done
  report "stage-in of 8 x 512 MiB / cp and sync" 'cp in' 'large in' fastest
  report "stage-out / cp and sync" 'cp out' 'large out' fastest
  rm -r large
}

lazy() {
  make_files input 8 $((512 << 20))
  local mode began
  for ((round = 0; round < rounds; round++)); do
    for mode in wait lazy; do
      chill && bbctl run --device device -- true # Only the input is cold.
      began=$EPOCHREALTIME
      bbctl run --device device --bb 'buffer capacity=8GiB' --bb "stage_in source=input destination=\$BB_JOB mode=$mode" \
        -- bash -c 'head -c 1 "$BB_JOB/0/7" >/dev/null; echo "$EPOCHREALTIME" >staged'
      note "$mode" "$(<staged) - $began"
    done
  done
  report "first byte of 4 GiB, lazy / waiting" lazy wait
  rm -r input
}

small() {
  make_files small 200000 4096
  for ((round = 0; round < rounds; round++)); do
    chill && time_cp 'cp -r' small copy && rm -r copy
    chill && time_staging small small
  done
  report "stage-in of 200,000 x 4 KiB / cp -r and sync" 'cp -r' 'small in'
  rm -r small
}

# In and out again, with the worker's peak memory as it ends.
scale() {
  make_files many 300000 100
  bbctl run --device device --bb 'buffer capacity=8GiB' --bb 'stage_in source=many destination=$BB_JOB' \
    --bb 'stage_out source=$BB_JOB destination=out' -- bash -c 'echo "$EPOCHREALTIME" >staged' &
  local run=$! began=$EPOCHREALTIME peak
  peak=$(peak_memory "$run")
  wait "$run"
  jq -nr "\"  300,000 files: in \($(<staged) - $began | round) s, out \($EPOCHREALTIME - $(<staged) | round) s, $peak MiB at most\""
  diff -r many out
  rm -r many out
}

for section in "${sections[@]}"; do "$section"; done

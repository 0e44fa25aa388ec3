#!/bin/bash
# Benchmarks datasets under `bbctl run`, and prints each figure beside its baseline from the same run.
#
#   tests/bench/datasets.sh [--rounds N] [--disk DIRECTORY] [SECTION...]
#
# The sections are small, medium and scale. They need root, to drop caches, and 12 GiB under --disk
# (default: build), which holds both the device and the source.
# shellcheck disable=SC2016 # Some commands are for the job.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bench/lib.sh

sections=() disk=build rounds=5
while (($#)); do
  case $1 in
    --disk) disk=${2:?$1 needs a directory} && shift ;;
    --rounds) rounds=${2:?$1 needs a number} && shift ;;
    small | medium | scale) sections+=("$1") ;;
    *) sed -n '2,7s/^# \?//p' tests/bench/datasets.sh >&2 && exit 2 ;;
  esac
  shift
done
((${#sections[@]})) || sections=(small medium scale)

build test epoch_bench null_server
work=$(realpath "$(mktemp -d -p "$disk")")
trap 'umount -q "$work/null" || true; rm -rf "$work"' EXIT
cd "$work"
mkdir device null

with_dataset() { bbctl run --device device --bb "dataset name=d source=data mode=$1" -- "${@:2}"; }

# warm_epochs COUNT [BASELINE...]: epochs in one job, in turn with those in other directories, after one of each.
warm_epochs() {
  with_dataset wait bash -euc '
    figure() { sleep 2 && bbctl status --json | jq ".buffers[0].$1"; }
    for place in "$BB_DATASET_d" "${@:2}"; do epoch_bench "$place" "$1" >/dev/null; done
    before=$(figure sealed_requests)
    for ((round = 0; round < $0; round++)); do
      for place in "$BB_DATASET_d" "${@:2}"; do echo "${place##*/} $(epoch_bench "$place" "$1")"; done
    done >epochs
    echo "  requests in warm epochs: $(($(figure sealed_requests) - before)); bytes from the source: $(figure staged_in_bytes)"' \
    $((2 * rounds + 1)) "$@"
  local place seconds
  while read -r place seconds; do note "$1 ${place/volume-0/dataset}" "$seconds"; done <epochs
}
per_second() { jq -n "$1 / $(median "$1 $2") | round"; }

small() {
  local count=200000 began
  make_files data $count 4096
  with_dataset wait true
  null_server null --dataset
  warm_epochs $count null data
  umount null
  report "warm 4 KiB files / a server that does nothing" "$count null" "$count dataset"
  report "the same / the source's file system" "$count data" "$count dataset"
  echo "  files a second on one core: $(per_second $count dataset); at the source: $(per_second $count data)"
  for ((round = 0; round < rounds; round++)); do
    chill && note cold "$(epoch_bench data $count)"
    chill && began=$EPOCHREALTIME
    with_dataset lazy bash -c 'epoch_bench "$BB_DATASET_d" "$0" >seconds; echo "$EPOCHREALTIME" >ended' $count
    note first "$(<seconds)"
    note 'first and start' "$(<ended) - $began"
  done
  report "first epoch, with its prefill / cold source" cold first
  report "the same, with the job's start and the check" cold 'first and start'
  rm -r data
}

medium() {
  local count=40000
  make_files data $count 65536
  with_dataset wait true
  warm_epochs $count data
  report "warm 64 KiB files / the source's file system" "$count data" "$count dataset"
  rm -r data
}

scale() {
  make_files data 2000000 100
  local began=$EPOCHREALTIME peak
  with_dataset lazy bash -c 'echo "$EPOCHREALTIME" >started; epoch_bench "$BB_DATASET_d" 2000000 >seconds' &
  peak=$(peak_memory $!)
  wait
  jq -nr "\"  2,000,000 files: start \($(<started) - $began | round) s, first epoch \($(<seconds) | round) s, $peak MiB at most\""
  rm -r data
}

for section in "${sections[@]}"; do "$section"; done

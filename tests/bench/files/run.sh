#!/bin/bash
# Benchmarks the file system on a sandbox, and prints each figure beside its baseline from the same run.
#
#   tests/bench/files/run.sh [--rounds N] [--disk DIRECTORY] [SECTION...]
#
# The sections are disk, tmpfs, remote, small, latency, balance and scale. They need root, 8 GiB under
# --disk (default: build) and 4 GiB in /dev/shm.
# shellcheck disable=SC2016 # Some commands are for the nodes.
set -euo pipefail
cd "$(dirname "$0")/../../.."
source tests/bench/lib.sh

sections=() disk=build rounds=5
while (($#)); do
  case $1 in
    --disk) disk=${2:?$1 needs a directory} && shift ;;
    --rounds) rounds=${2:?$1 needs a number} && shift ;;
    disk | tmpfs | remote | small | latency | balance | scale) sections+=("$1") ;;
    *) sed -n '2,7s/^# \?//p' tests/bench/files/run.sh >&2 && exit 2 ;;
  esac
  shift
done
((${#sections[@]})) || sections=(disk tmpfs remote small latency balance scale)

build 'sandbox test' fs_bench null_server
prepare_lab "$disk" fs_bench null_server

on() { bb-sandbox exec "$lab" --node "$1" -- "${@:2}"; }
status() { on n1 bbctl status "$job" --json | jq -r ".buffers[-1] | $1"; }

# start NODES DEVICE-PARENT CAPACITY: a sandbox with a job that holds a buffer. Sets $buffer, and $bare
# to a directory on the same kind of device.
start() {
  bb-sandbox down "$lab"
  rm -rf "$lab" "$work/devices" "$in_memory/devices"
  devices=$2/devices bare=$lab/pfs/bare
  bb-sandbox up "$lab" --nodes "$1" --devices "$devices"
  if [[ $2 == "$in_memory" ]]; then bare=/dev/shm/bare; fi
  hold_buffer "$1" "capacity=$3"
}

# bench NODE-LIST RANKS ARGUMENT...
bench() {
  on n1 srun --jobid="$job" --overlap --overcommit --cpu-bind=none --nodelist="$1" \
    --nodes="$(tr , '\n' <<<"$1" | wc -l)" --ntasks="$2" env LD_PRELOAD="${LIBRARY:-}" fs_bench "${@:3}"
}

evict_segments() { find "$devices" -name 'segment-*' -exec dd if={} iflag=nocache count=0 status=none \;; }

# stream NAME DIRECTORY ARGUMENT...: 2 nodes x 2 ranks x 512 MiB, written and then read cold.
stream() {
  measure "$1 write" bench n1,n2 4 write 512 "${@:2}"
  evict_segments
  measure "$1 read" bench n1,n2 4 read 512 "${@:2}"
  for node in n1 n2; do on "$node" rm -rf "$2"; done
  sync -f "$work"
}

# compare_streams DEVICE-PARENT ARGUMENT...
compare_streams() {
  start 2 "$1" 3GiB
  for ((round = 0; round < rounds; round++)); do
    stream rehearsal "$bare" "${@:2}" # Gets back the idle memory that a virtual machine's host may have taken.
    stream bare "$bare" "${@:2}"
    stream apart "$buffer/data" "${@:2}"
    stream shared "$buffer/data" --turn 512 "${@:2}"
  done
  local use
  for use in write read; do
    report "file-per-process $use / bare" "bare $use" "apart $use" fastest
    report "shared-file $use / file-per-process" "apart $use" "shared $use"
  done
}

section_disk() { compare_streams "$work"; }
section_tmpfs() { compare_streams "$in_memory" --direct; }

section_remote() {
  start 2 "$in_memory" 5GiB
  bench n2 1 write 2048 "$buffer" >/dev/null
  for ((round = 0; round < rounds; round++)); do
    measure raw bench n1,n2 2 rma 2048 .
    measure cached bench n1 1 read 2048 "$buffer"
    measure direct bench n1 1 read 2048 "$buffer" --direct
    LIBRARY=$work/prefix/lib/cistern/libcistern-intercept.so measure intercepted bench n1 1 read 2048 "$buffer"
  done
  report "read of another node's file / raw RMA" raw cached
  report "the same with O_DIRECT" raw direct
  report "the same intercepted" raw intercepted
  sleep 1.5 # For the workers' reports.
  status ".nodes[] | [.name, .event_loop_ns / 6e6 / $rounds] | @tsv" | awk '{printf "  %-48s %6.2f   ms\n", "event loop for a GiB, on " $1, $2}'
}

section_small() {
  start 2 "$work" 2GiB
  on n2 sh -c 'mkdir null && null_server null'
  bench n2 1 write 256 "$buffer/own" >/dev/null
  local use side
  for ((round = 0; round < rounds; round++)); do
    for side in null "$buffer/own"; do
      for use in create stat unlink; do measure "$use $side" bench n2 1 "$use" 20000 "$side" --size 0; done
      measure "random $side" bench n2 1 random 50000 "$side" --size 4096 --direct
    done
  done
  for use in create stat unlink random; do report "$use / a server that does nothing" "$use null" "$use $buffer/own"; done
}

section_latency() {
  start 1 "$work" 4GiB
  bench n1 1 write 256 "$buffer" >/dev/null
  for ((round = 0; round < rounds; round++)); do
    measure alone bench n1 1 slow-read 50000 "$buffer" --size 4096 --direct
    on n1 env --chdir="$buffer" sh -c 'until [ -e over ]; do dd if=/dev/zero of=stream bs=1M count=2048 status=none; done' &
    measure beside bench n1 1 slow-read 50000 "$buffer" --size 4096 --direct
    on n1 touch "$buffer/over"
    wait
    on n1 rm "$buffer"/{over,stream}
  done
  report "99th percentile beside a writer / alone" beside alone
}

section_balance() {
  start 8 "$in_memory" 1GiB
  local use
  for use in create stat unlink; do bench "$(seq -s , -f n%g 8)" 8 "$use" 10000 "$buffer" --size 100 --own-directory >/dev/null; done
  sleep 2 # For the workers' reports.
  status '[.nodes[].metadata_requests] | [max / (add / length), max, add / length] | @tsv' |
    awk '{printf "  %-48s %6.2f   %d / %d\n", "metadata requests, busiest worker / mean", $1, $2, $3}'
}

peak_bytes() { on n1 awk '/^VmHWM/ {print $2 * 1024}' "/proc/$(status '.nodes[0].worker_pid')/status"; }

section_scale() {
  local count before
  for count in 100000 1000000; do
    start 1 "$work" 2GiB
    before=$(peak_bytes)
    measure "files $count" bench n1 1 create "$count" "$buffer" --size 100
    measure "stat $count" bench n1 1 stat "$count" "$buffer"
    printf '  %-48s %6d\n' "peak bytes of worker memory a file, of $count" $((($(peak_bytes) - before) / count))
    measure "unlink $count" bench n1 1 unlink "$count" "$buffer"
    start 4 "$work" 6GiB
    before=$(peak_bytes)
    measure "write $count" bench n1,n2,n3,n4 4 write $((count / 4)) "$buffer" --size 4700 --turn 1
    measure "read $count" bench n2 1 read $((count * 4700 >> 20)) "$buffer"
    printf '  %-48s %6d\n' "the same for a record, at the file's shard" $((($(peak_bytes) - before) / count))
  done
  report "create a million files / a tenth" "files 1000000" "files 100000"
  report "stat them" "stat 1000000" "stat 100000"
  report "unlink them" "unlink 1000000" "unlink 100000"
  report "write a million records / a tenth" "write 1000000" "write 100000"
  report "read them" "read 1000000" "read 100000"
}

describe_machine "$work"
for section in "${sections[@]}"; do
  echo "$section"
  times=()
  "section_$section"
done

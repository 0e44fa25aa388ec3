#!/bin/bash
# How much of a link remote reads and mirroring fill, on a sandbox whose links are shaped. It needs root.
#
#   tests/bench/wire.sh [MEGABITS-A-SECOND [ROUNDS]]    # 1000 and 5 by default
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bench/lib.sh
rate=${1:-1000} rounds=${2:-5}
mebibytes=$((rate / 2)) # Four seconds of one link.

build 'sandbox bench' fs_bench
prepare_lab build fs_bench

# start LINKS PROTECTION: two nodes, with a job that holds a buffer.
start() {
  bb-sandbox down "$lab"
  rm -rf "$lab" "$in_memory/devices"
  bb-sandbox up "$lab" --nodes 2 --devices "$in_memory/devices" --links "$1" --rate "$rate"
  hold_buffer 2 "capacity=$((6 * mebibytes))MiB protection=$2"
}

# bench NODE USE
bench() {
  bb-sandbox exec "$lab" -- srun --jobid="$job" --overlap --cpu-bind=none --nodelist="$1" --nodes=1 \
    fs_bench "$2" "$mebibytes" "$buffer"
}

note link "$mebibytes * 1048576 * 8 / ($rate * 1e6)"
for links in 1 2; do
  start "$links" none
  bench n2 write >/dev/null
  for ((round = 0; round < rounds; round++)); do measure "read $links" bench n1 read; done
  start "$links" mirror
  for ((round = 0; round < rounds; round++)); do
    measure "mirror $links" bench n1 write
    bb-sandbox exec "$lab" --node n1 -- rm "$buffer/data0"
  done
done

echo "$rate Mbit/s a link, $mebibytes MiB; speeds"
for use in read mirror; do
  report "$use / the link's rate" link "$use 1"
  report "$use on two links / on one" "$use 1" "$use 2"
done

#!/bin/bash
# How much of a link remote reads and mirroring fill, on a sandbox whose links are shaped. It needs root.
#
#   tests/bench/wire.sh [MEGABITS-A-SECOND [ROUNDS]]    # 1000 and 5 by default
# shellcheck disable=SC2016 # Some commands are for the nodes.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/bench/timing.sh
source tests/bench/timing.sh
rate=${1:-1000} rounds=${2:-5}
mebibytes=$((rate / 2)) # Four seconds of one link.

conf/install-packages.sh build run sandbox bench >&2
cmake --preset release >/dev/null
cmake --build --preset release --parallel "$(nproc)" --target cistern_product fs_bench >&2

work=$(realpath "$(mktemp -d -p build)") in_memory=$(mktemp -d -p /dev/shm)
lab=$work/lab
cmake --install build/release --prefix "$work/prefix" >/dev/null
cp build/release/bin/fs_bench "$work/prefix/bin"
export PATH=$work/prefix/bin:$PATH
trap 'bb-sandbox down "$lab"; rm -rf "$work" "$in_memory"' EXIT

# start LINKS PROTECTION: two nodes, with a job that holds a buffer.
start() {
  bb-sandbox down "$lab"
  rm -rf "$lab" "$in_memory/devices"
  bb-sandbox up "$lab" --nodes 2 --devices "$in_memory/devices" --links "$1" --rate "$rate"
  job=$(printf '%s\n' '#!/bin/bash' "#BB buffer capacity=$((6 * mebibytes))MiB protection=$2" \
    'echo "$BB_JOB" >buffer; sleep infinity' |
    bb-sandbox exec "$lab" -- sbatch --parsable --nodes=2 --exclusive --output=/dev/null)
  until [[ -s $lab/pfs/buffer ]]; do sleep 0.1; done
  buffer=$(<"$lab/pfs/buffer")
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
  for ((round = 0; round < rounds; round++)); do note "read $links" "$(bench n1 read)"; done
  start "$links" mirror
  for ((round = 0; round < rounds; round++)); do
    note "mirror $links" "$(bench n1 write)"
    bb-sandbox exec "$lab" --node n1 -- rm "$buffer/data0"
  done
done

echo "$rate Mbit/s a link, $mebibytes MiB; speeds"
for use in read mirror; do
  report "$use / the link's rate" link "$use 1"
  report "$use on two links / on one" "$use 1" "$use 2"
done

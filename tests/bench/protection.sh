#!/bin/bash
# Benchmarks protected checkpoints on a sandbox: 4 nodes x 256 MiB, with the devices on tmpfs.
#
#   tests/bench/protection.sh [mirror] [parity]
#
# It needs root, 12 GiB in /dev/shm and 4 GiB under build.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bench/lib.sh
(($#)) || set -- mirror parity

build 'sandbox test' ckpt_bench
prepare_lab build ckpt_bench

run() { bb-sandbox exec "$lab" -- "$@"; }
await() { until [[ $(run bbctl status "$job" --json | jq ".buffers[-1] | $1") == true ]]; do sleep 0.1; done; } 2>/dev/null
# bench NODES ARGUMENT...
bench() {
  run srun --jobid="$job" --overlap --overcommit --cpu-bind=none --nodes="$1" --nodelist="n[1-$1]" --ntasks=4 \
    ckpt_bench /dev/shm "$lab/pfs/saved" --mib 256 "${@:2}"
}

for protection in "$@"; do
  echo "protection=$protection"
  bb-sandbox up "$lab" --devices "$in_memory/devices"
  hold_buffer 4 "capacity=10GiB protection=$protection"
  bench 4 blocked protected
  bench 4 --options drain_every=1000 leave
  [[ $protection == mirror ]] || await '.striped_bytes > 900 * 1048576'
  sleep 3
  run bbctl status "$job" --json | jq -r '.buffers[-1].used_bytes / 1073741824' |
    xargs printf '  %-34s %6.3f\n' "capacity used / a version's size"
  bb-sandbox kill-node "$lab" n4 --wipe
  bb-sandbox exec "$lab" --root -- scontrol update nodename=n4 state=down reason=lost
  await '.nodes[3].heir != null'
  bench 3 resume
  bb-sandbox down "$lab"
  rm -rf "$lab" "$in_memory/devices"
done

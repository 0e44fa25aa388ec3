#!/bin/bash
# Benchmarks what collecting reports costs: two buffers on one node of a sandbox, one measured and one
# not, take short turns at the same loads. A third, not measured either, shows the noise.
#
#   tests/bench/report.sh [ROUNDS]
#
# It needs root, fio, and 1 GiB in /dev/shm, where no device hides the cost. CISTERN_PREFIX names an
# installed build to use in place of a new one.
# shellcheck disable=SC2016 # Some commands are for the sandbox.
set -euo pipefail
cd "$(dirname "$0")/../.."
rounds=${1:-40}

work=$(realpath "$(mktemp -d -p build)") in_memory=$(mktemp -d -p /dev/shm)
lab=$work/lab
trap 'bb-sandbox down "$lab"; rm -rf "$work" "$in_memory"' EXIT
if [[ -z ${CISTERN_PREFIX:-} ]]; then
  conf/install-packages.sh build run sandbox test >&2
  cmake --preset release >/dev/null
  cmake --build --preset release --parallel "$(nproc)" --target cistern_product >&2
  cmake --install build/release --prefix "$work/prefix" >/dev/null
fi
export PATH=${CISTERN_PREFIX:-$work/prefix}/bin:$PATH

run() { bb-sandbox exec "$lab" "$@"; }

# start NAME COLLECT: a job that holds a buffer, which the link NAME leads to.
start() {
  sed -i "s/^collect = .*/collect = $2/" "$lab/etc/bbd.toml"
  # The sandbox starts its coordinator again.
  run --root -- bash -c 'kill -KILL "$(pgrep --ns $$ --nslist pid -fx "bbd --coordinator")"'
  until run -- bbctl status &>/dev/null; do sleep 0.2; done
  printf '%s\n' '#!/bin/bash' '#BB buffer capacity=256MiB cores=0' "ln -s \$BB_JOB $1; sleep infinity" |
    run -- sbatch --quiet --oversubscribe --mem=64M --output=/dev/null
  until [[ -L $lab/pfs/$1 ]]; do sleep 0.1; done
  run --node n1 -- dd if=/dev/urandom of="$1/file" bs=1M count=64 status=none
}

bb-sandbox up "$lab" --nodes 1 --devices "$in_memory/devices" --setup plugin \
  --edit "printf '[reports]\ncollect = true\n' >>bbd.toml; sed -i 's/^PartitionName.*/& OverSubscribe=YES/' slurm.conf"
start off false
start on true
start control false

# Prints fio's job file. The order of the three changes with each round.
turns() {
  local -a names=(off on control)
  local round turn name
  printf '%s\n' '[global]' direct=1 size=64M time_based runtime=150ms stonewall "$@"
  for ((round = 0; round < rounds; round++)); do
    for turn in 0 1 2; do
      name=${names[(round + turn * (1 + round / 3 % 2)) % 3]}
      printf '%s\n' "[$name]" "filename=$name/file"
    done
  done
}

# load TITLE FIO-SETTING...: the medians of the rounds' ratios.
load() {
  turns "${@:2}" >"$lab/pfs/load.fio"
  run --node n1 -- fio --thread --output-format=json load.fio | jq -r --arg title "$1" '
    def median: sort | .[length / 2 | floor];
    def speeds($name): [.jobs[] | select(.jobname == $name) | .read.iops + .write.iops];
    def ratio($name): [speeds($name), speeds("off")] | transpose | map(.[0] / .[1]) | median;
    [$title, ratio("on"), ratio("control"), (speeds("off") | median)] | @tsv' |
    awk -F '\t' '{printf "  %-20s %8.3f %9.3f %12.0f\n", $1, $2, $3, $4}'
}

printf '  %-20s %8s %9s %12s\n' "" "on / off" "off / off" "off, calls/s"
load "4 KiB reads" rw=randread bs=4k
load "4 KiB writes" rw=write bs=4k
load "1 MiB reads" rw=read bs=1M
load "1 MiB writes" rw=write bs=1M

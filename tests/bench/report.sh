#!/bin/bash
# Benchmarks what collecting reports costs. Eight buffers on one node of a sandbox, four measured and four
# not, take short turns at the same loads. Since like buffers may differ by more than that cost, perf then
# samples where the time of a measured one goes.
#
#   tests/bench/report.sh [ROUNDS]
#
# It needs root, fio, perf, and 1 GiB in /dev/shm, where no device hides the cost. CISTERN_PREFIX names an
# installed build to use in place of a new one.
# shellcheck disable=SC2016 # Some commands are for the sandbox.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bench/lib.sh
rounds=${1:-20}

if [[ ${CISTERN_PREFIX:-} ]]; then
  make_room build
  export PATH=$CISTERN_PREFIX/bin:$PATH
else
  build 'sandbox bench'
  prepare_lab build
fi

run() { bb-sandbox exec "$lab" "$@"; }

# start on-N|off-N: a job that holds a buffer, which a link of that name leads to.
start() {
  local collect=false
  [[ $1 == off-* ]] || collect=true
  sed -i "s/^collect = .*/collect = $collect/" "$lab/etc/bbd.toml"
  # The sandbox starts its coordinator again.
  run --root -- bash -c 'kill -KILL "$(pgrep --ns $$ --nslist pid -fx "bbd --coordinator")"'
  until run -- bbctl status &>/dev/null; do sleep 0.2; done
  printf '%s\n' '#!/bin/bash' '#BB buffer capacity=256MiB cores=0' "ln -s \$BB_JOB $1; sleep infinity" |
    run -- sbatch --quiet --oversubscribe --mem=64M --output=/dev/null
  until [[ -L $lab/pfs/$1 ]]; do sleep 0.1; done
  run --node n1 -- dd if=/dev/urandom of="$1/file" bs=1M count=64 status=none
}

bb-sandbox up "$lab" --nodes 1 --devices "$in_memory/devices" --setup plugin \
  --edit "printf '[reports]\ncollect = true\n' >>bbd.toml; sed -i 's/^PartitionName.*/& OverSubscribe=YES:8/' slurm.conf"
readonly BUFFERS=(off-1 on-1 on-2 off-2 on-3 off-3 off-4 on-4)
for name in "${BUFFERS[@]}"; do start "$name"; done

# Prints fio's job file. Each round has another order.
turns() {
  local round name
  printf '%s\n' '[global]' direct=1 size=64M time_based runtime=100ms stonewall "$@"
  for ((round = 0; round < rounds; round++)); do
    for name in $(shuf -e "${BUFFERS[@]}"); do printf '%s\n' "[$name]" "filename=$name/file"; done
  done
}

# Prints the calls a second without and with, and the ratio of the fastest buffer without to the slowest.
compare() {
  turns "$@" >"$lab/pfs/load.fio"
  run --node n1 -- fio --thread --output-format=json load.fio | jq -r '
    def median: sort | .[length / 2 | floor];
    def speeds($kind): .jobs | map(select(.jobname | startswith($kind))) | group_by(.jobname) |
      map(map(.read.iops + .write.iops) | median);
    [(speeds("off"), speeds("on") | add / length), (speeds("off") | max / min)] | @tsv'
}

# Prints the percentages of a load's time that went on the meter, on all of the worker's readings of the
# clock, and on all that bbd and the coordinator did. The last two are not all for the report.
profile() {
  local seconds=4 hertz=4000
  perf record --quiet --no-buildid-cache -e cpu-clock -F "$hertz" -o "$work/perf.data" -- \
    bbctl run --device "$in_memory/private" --bb 'buffer capacity=256MiB' -- bash -c '
      dd if=/dev/urandom of="$BB_JOB/file" bs=1M count=64 status=none
      fio --thread --name=load --filename="$BB_JOB/file" --direct=1 --size=64M --time_based "$@"' \
    fio --runtime="$seconds" "${@/#/--}" >/dev/null
  perf script -i "$work/perf.data" -F comm,ip,sym,dso | awk -v all=$((seconds * hertz)) '
    $1 == "bbd" { ++daemon; next }
    $1 != "bb-worker" { next }
    /report::|Request::(time|answer|note_read|note_write)/ { ++meter; next }
    /vdso|clock_gettime|::now/ { ++clock }
    END { print 100 * meter / all, 100 * clock / all, 100 * daemon / all }'
}

# load TITLE FIO-SETTING...
load() {
  local off on spread meter clock daemon
  read -r off on spread < <(compare "${@:2}")
  read -r meter clock daemon < <(profile "${@:2}")
  printf '  %-14s %12.0f %9.3f %11.3f %8.2f %8.2f %8.2f\n' "$1" "$off" "$(jq -n "$on / $off")" "$spread" \
    "$meter" "$clock" "$daemon"
}

printf '  %-14s %12s %9s %11s %8s %8s %8s\n' "" "off, calls/s" "on / off" "off, spread" "meter %" "clock %" "bbd %"
load "4 KiB reads" rw=randread bs=4k
load "4 KiB writes" rw=write bs=4k
load "1 MiB reads" rw=read bs=1M
load "1 MiB writes" rw=write bs=1M

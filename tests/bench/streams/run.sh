#!/bin/bash
# Times one program's reads and writes on the bare disk, in a buffer, and in that buffer with
# interception, in turns. It prints each speed as a multiple of the bare disk's.
#
#   tests/bench/streams/run.sh [--rounds N] [--disk DIRECTORY] [--peer DIRECTORY] [SECTION...]
#
# The sections are calls, programs and lanes. They need root, 8 GiB under --disk (default: build) and
# 6 GiB in /dev/shm. --peer is a directory of another file system, which then takes its turns too.
set -euo pipefail
cd "$(dirname "$0")/../../.."
source tests/bench/lib.sh

sections=() disk=build
export ROUNDS=7 PEER=''
while (($#)); do
  case $1 in
    --disk) disk=${2:?$1 needs a directory} && shift ;;
    --peer) PEER=$(realpath -e "${2:?$1 needs a directory}") && shift ;;
    --rounds) ROUNDS=${2:?$1 needs a number} && shift ;;
    calls | programs | lanes) sections+=("$1") ;;
    *) sed -n '2,8s/^# \?//p' tests/bench/streams/run.sh >&2 && exit 2 ;;
  esac
  shift
done
((${#sections[@]})) || sections=(calls programs lanes)

build test fs_bench
WORK=$(realpath "$(mktemp -d -p "$disk")") in_memory=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$WORK" "$in_memory"' EXIT
export WORK OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self
mkdir "$WORK/device" "$in_memory/device"

in_buffer() {
  bbctl run --device "$WORK/device" --bb 'buffer capacity=8GiB intercept=yes' -- bash tests/bench/streams/job.sh "$1"
}

# stage_on CPUS: prints the seconds of a stage-in from memory to memory, by a worker that has those CPUs.
stage_on() {
  # shellcheck disable=SC2016 # For the job.
  taskset -c "$1" bbctl run --device "$in_memory/device" --bb 'buffer capacity=3GiB' --report "$WORK/report.json" \
    --bb "stage_in source=$in_memory/source destination=\$BB_JOB" -- true
  jq '.timeline | .run_began - .stage_in_began' "$WORK/report.json"
}

lanes() {
  make_files "$in_memory/source" 8 $((256 << 20))
  local round
  for ((round = 0; round < ROUNDS; round++)); do measure one stage_on 0 && measure two stage_on 0,1; done
  report "stage-in of 2 GiB, two lanes / one" one two fastest
}

describe_machine "$WORK"
for section in "${sections[@]}"; do
  echo "$section"
  if [[ $section == lanes ]]; then lanes; else in_buffer "$section"; fi
done

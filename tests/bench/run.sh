#!/bin/bash
# Builds and runs the benchmarks, and prints each as a ratio to a baseline from the same run.
#
#   tests/bench/run.sh [--scr PREFIX] [--veloc PREFIX] [--disk DIRECTORY] [SECTION...]
#
# The sections are tmpfs, disk, direct, regions, scr, solver and large; all but the last run by default.
# Backing storage is under --disk (default: build). They need 8 GiB there and in /dev/shm, and large
# needs 60 GiB there and 20 GiB of memory.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bench/lib.sh

peers=() sections=() disk=build
while (($#)); do
  case $1 in
    --scr | --veloc) peers+=("$1=$(realpath "${2:?$1 needs a prefix}")") && shift ;;
    --disk) disk=${2:?$1 needs a directory} && shift ;;
    tmpfs | disk | direct | regions | scr | solver | large) sections+=("$1") ;;
    *) sed -n '2,8s/^# \?//p' tests/bench/run.sh >&2 && exit 2 ;;
  esac
  shift
done
((${#sections[@]})) || sections=(tmpfs disk direct regions scr solver)

build '' ckpt_bench heat
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
mpirun=(mpirun --oversubscribe --bind-to none -n)

in_memory=$(mktemp -d -p /dev/shm) on_disk=$(realpath "$(mktemp -d -p "$disk")")
trap 'rm -rf "$in_memory" "$on_disk"' EXIT

# prepare PARENT: an empty device there, and empty backing storage.
prepare() {
  device=$1/device backing=$on_disk/backing
  rm -rf "$in_memory/device" "$on_disk/device" "$backing"
  mkdir "$device" "$backing"
  sync -f "$backing"
}

# buffered PARENT RANKS MIB ARGUMENT...: in a buffer with room for three versions.
buffered() {
  prepare "$1"
  bbctl run --device "$device" --bb "buffer capacity=$((3 * $2 * $3 + 128))MiB" -- \
    "${mpirun[@]}" "$2" ckpt_bench "$device" "$backing" --mib "$3" "${@:4}"
}

# unbuffered PARENT ARGUMENT...
unbuffered() {
  prepare "$1"
  "${mpirun[@]}" 4 ckpt_bench "$device" "$backing" "${@:2}"
}

with_device_in() {
  echo "4 ranks x 256 MiB, device on $2"
  buffered "$1" 4 256 blocked drained back-to-back restore memory
  echo "1 rank x 256 MiB, device on $2"
  buffered "$1" 1 256 deferred
  local peer figure
  for peer in "${peers[@]}"; do
    echo "${peer%%=*}, 4 ranks x 256 MiB, device on $2" | cut -c 3-
    for figure in blocked drained; do unbuffered "$1" "$peer" "$figure" 2>&1 | grep -v '^\[\(INFO\|BENCH\)'; done
  done
}

section_tmpfs() { with_device_in "$in_memory" tmpfs; }
section_disk() { with_device_in "$on_disk" disk; }

section_direct() {
  echo "4 ranks x 256 MiB, no buffer"
  unbuffered "$on_disk" blocked drained
}

section_regions() {
  local regions
  for regions in 1000 10000; do
    echo "4 ranks x $regions regions of 4 KiB, device on tmpfs"
    buffered "$in_memory" 4 $((regions / 250)) --regions "$regions" blocked drained restore memory
  done
}

# paused_in ckpt_bench-COMMAND...: prints the seconds for which its saves pause the program.
paused_in() { "$@" | awk '/blocked \/ memcpy/ {print $5 / 1000}'; }

# ckpt_bench loads our layer while it runs. Preloading that has the effect that linking with it has.
section_scr() {
  local peer parent
  cmake --install build/release --prefix "$on_disk/prefix" >/dev/null
  local -r layer=$(echo "$on_disk"/prefix/lib*/cistern/compat)
  for peer in "${peers[@]}"; do
    [[ $peer == --scr=* ]] || continue
    echo "a program for SCR, 4 ranks x 256 MiB"
    for _ in 1 2 3; do
      measure scr paused_in unbuffered "$in_memory" "$peer" blocked
      for parent in "$in_memory" "$on_disk"; do
        mpirun=(env LD_PRELOAD="$layer/lib/libscr.so" "${mpirun[@]}")
        measure "$parent" paused_in buffered "$parent" 4 256 --scr="$layer" blocked
        mpirun=("${mpirun[@]:2}")
      done
    done
    report "blocked, device on tmpfs / SCR on tmpfs" "$in_memory" scr
    report "blocked, device on disk / SCR on tmpfs" "$on_disk" scr
  done
}

section_large() {
  echo "1 rank x 2560 MiB, arena=3GiB, device on disk"
  buffered "$on_disk" 1 2560 --options arena=3GiB --rounds 3 blocked restore
  echo "4 ranks x 2560 MiB, default arena, device on disk"
  buffered "$on_disk" 4 2560 --rounds 1 blocked drained memory
}

# solve STEPS_BETWEEN_SAVES: prints the seconds from the buffer's start to the end of its drain.
solve() {
  prepare "$in_memory"
  echo "8192 300 $1" >"$device/parameters"
  local start=$EPOCHREALTIME
  bbctl run --device "$device" --bb "buffer capacity=2GiB" --bb "checkpoint destination=$backing keep=1" -- \
    "${mpirun[@]}" 4 heat "$device/parameters" /dev/null >/dev/null
  awk "BEGIN {print $EPOCHREALTIME - $start}"
}

section_solver() {
  echo "heat, 4 ranks x 128 MiB, 300 steps, device on tmpfs"
  for _ in 1 2 3; do measure without solve 1000; measure with solve 70; done
  report "whole run, 4 saves / none" with without
}

describe_machine "$on_disk"
for section in "${sections[@]}"; do "section_$section"; done

# What the benchmarks' scripts share. They source it at the top of the checkout.
# shellcheck shell=bash disable=SC2016,SC2034 # Some commands are for the nodes, and some variables for the scripts.
shopt -s inherit_errexit # A round that fails must give no figure.

# build PACKAGE-GROUPS [TARGET...]: the product and those targets, which are then on PATH.
build() {
  local -a groups
  read -ra groups <<<"$1"
  conf/install-packages.sh build run "${groups[@]}" >&2
  cmake --preset release >/dev/null
  cmake --build --preset release --parallel "$(nproc)" --target cistern_product "${@:2}" >&2
  export PATH=$PWD/build/release/bin:$PATH
}

# make_room PARENT: a sandbox at $lab, $work and $in_memory all go when the script ends.
make_room() {
  work=$(realpath "$(mktemp -d -p "$1")") in_memory=$(mktemp -d -p /dev/shm)
  lab=$work/lab
  trap 'bb-sandbox down "$lab"; rm -rf "$work" "$in_memory"' EXIT
}

# prepare_lab PARENT [PROGRAM...]: makes that room, and installs the build and those programs in it.
prepare_lab() {
  make_room "$1"
  cmake --install build/release --prefix "$work/prefix" >/dev/null
  local program
  for program in "${@:2}"; do cp "build/release/bin/$program" "$work/prefix/bin"; done
  export PATH=$work/prefix/bin:$PATH
}

# hold_buffer NODES KEYS: starts $job, which keeps $buffer until the sandbox is taken down.
hold_buffer() {
  job=$(printf '%s\n' '#!/bin/bash' "#BB buffer $2" 'echo "$BB_JOB" >buffer; sleep infinity' |
    bb-sandbox exec "$lab" -- sbatch --parsable --nodes="$1" --exclusive --no-kill --output=/dev/null)
  until [[ -s $lab/pfs/buffer ]]; do sleep 0.1; done
  buffer=$(<"$lab/pfs/buffer")
}

describe_cpus() { echo "$(nproc) cores,$(awk -F : '/^model name/ {print $2; exit}' /proc/cpuinfo)"; }
# describe_machine DIRECTORY-ON-THE-DISK
describe_machine() { echo "$(describe_cpus); the disk has $(findmnt -n -o FSTYPE -T "$1")"; }

declare -A times=()
# note NAME ARITHMETIC, and measure NAME COMMAND...: each adds one round's seconds.
note() { times[$1]+=" $(jq -n "$2")"; }
measure() { times[$1]+=" $("${@:2}")"; }
median() { xargs -n 1 <<<"${times[$1]}" | sort -g | awk '{seen[NR] = $1} END {print seen[int((NR + 1) / 2)]}'; }
# For a baseline that fills the page cache, and so is several times slower whenever the host has to supply memory.
fastest() { xargs -n 1 <<<"${times[$1]}" | sort -g | sed -n 1p; }
# report TITLE TOP BOTTOM [fastest]: the ratio of two medians of seconds. A ratio of speeds has the baseline on top.
report() {
  awk -v title="$1" -v top="$("${4:-median}" "$2")" -v bottom="$("${4:-median}" "$3")" \
    'BEGIN {printf "  %-48s %6.2f   %.4g s / %.4g s\n", title, top / bottom, top, bottom}'
}

# make_files DIRECTORY COUNT BYTES: a thousand to a directory.
make_files() {
  python3 - "$@" <<'END'
import os, sys

top, count, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
for index in range(count):
    if index % 1000 == 0:
        os.makedirs(f"{top}/{index // 1000}")
    with open(f"{top}/{index // 1000}/{index}", "wb") as file:
        file.write(os.urandom(size))
END
}
chill() { sync && echo 3 >/proc/sys/vm/drop_caches; }

family_of() {
  local child
  echo "$1"
  for child in $(pgrep -P "$1"); do family_of "$child"; done
}

# peak_memory PID: the most MiB that the worker below this process has had, once that has ended.
peak_memory() {
  local peak=0 now
  while [[ -d /proc/$1 ]]; do
    now=$(ps -o comm=,rss= -p "$(family_of "$1" | paste -sd ,)" | awk '$1 == "bb-worker" {print $2}') || true
    peak=$((now > peak ? now : peak))
    sleep 0.5
  done
  echo $((peak >> 10))
}

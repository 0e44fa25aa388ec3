#!/bin/bash
# The part of run.sh that runs in a job with a buffer. Its argument is the section.
set -euo pipefail
source tests/bench/lib.sh

readonly LIBRARY=$LD_PRELOAD
unset LD_PRELOAD
declare -A directories=([bare]=$WORK/bare [plain]=$BB_JOB/data [intercepted]=$BB_JOB/data [peer]=$PEER/data)
sides=(bare plain intercepted ${PEER:+peer})
status() { bbctl status --json | jq ".buffers[0].nodes[0].$1"; }
worker=$(status worker_pid)

# on SIDE COMMAND...: runs it in that side's directory.
on() {
  mkdir -p "${directories[$1]}"
  env --chdir="${directories[$1]}" LD_PRELOAD="$([[ $1 != intercepted ]] || echo "$LIBRARY")" "${@:2}"
}
empty() { rm -rf "${directories[$1]}" && sync -f "$WORK"; }
# Drops the files' pages, but not those of the programs.
evict() {
  sync
  find "$WORK" "$BB_JOB" ${PEER:+"$PEER"} -type f -size +1M -exec dd if={} iflag=nocache count=0 status=none \;
}

# call PREPARATION NAME SIDE ARGUMENT...: notes fs_bench's seconds and CPU seconds, of the second of two runs.
# A virtual machine's host may take idle memory away, and the first run gets it back for the page cache.
call() {
  local figures
  for _ in 1 2; do
    "$1" "$3"
    figures=$(on "$3" fs_bench "${@:4}" --cpu-with "$worker" .)
  done
  note "$2 $3" "${figures% *}"
  note "$2 $3 cpu" "${figures#* }"
}

# compare TITLE NAME [BASELINE-NAME]
compare() {
  local side
  for side in "${sides[@]:1}"; do report "$1, $side / bare" "${3:-$2} bare" "$2 $side" fastest; done
}

# loop_time TITLE SIDE ARGUMENT...: how long the event loop is busy for each of 4 GiB.
loop_time() {
  local before
  evict && sleep 1.5 && before=$(status event_loop_ns)
  on "$2" fs_bench "$3" 4096 "${@:4}" . >/dev/null
  sleep 1.5 # For the worker's report.
  printf '  %-48s %6.2f   ms\n' "event loop for a GiB of $1, $2" "$(jq -n "($(status event_loop_ns) - $before) / 4e6")"
}

calls() {
  local round side
  for ((round = 0; round < ROUNDS; round++)); do
    for side in "${sides[@]}"; do
      call empty small "$side" write 32768 --size 4096 --write-only
      call empty odd "$side" write 1500 --size 700001
      call evict odd-read "$side" read 1500 --size 700001
      call empty write "$side" write 1024 --write-only
      call evict random "$side" random 2000 --size 4096 --span $((1 << 30))
      call evict direct "$side" read 1024 --direct
      call evict map "$side" map 1024
      call evict read "$side" read 1024
      call true reread "$side" reread 1024
    done
  done
  compare "write + fsync, 1 MiB" write
  compare "cold read, 1 MiB" read
  compare "cold read with O_DIRECT" direct read
  compare "re-read" reread
  compare "cold mmap" map
  compare "write + fsync, 4 KiB" small
  compare "random cold read, 4 KiB" random
  compare "write + fsync, 700,001 bytes" odd
  compare "cold read, 700,001 bytes" odd-read
  for side in plain intercepted; do
    report "CPU to write, $side / bare" "write $side cpu" "write bare cpu" fastest
    report "CPU to read, $side / bare" "read $side cpu" "read bare cpu" fastest
  done
  for side in plain intercepted; do
    empty "$side" && loop_time writes "$side" write --write-only
    loop_time reads "$side" read
  done
}

# program NAME COMMAND...: times its second run, and a sync of the file `data` that it writes.
program() {
  local round side began
  for ((round = 0; round < ROUNDS; round++)); do
    for side in "${sides[@]}"; do
      for _ in 1 2; do
        empty "$side"
        began=$EPOCHREALTIME
        on "$side" "${@:2}" >/dev/null
        on "$side" sync data
      done
      note "$1 $side" "$EPOCHREALTIME - $began"
    done
  done
  compare "$1" "$1"
}

programs() {
  local -r here=$PWD/tests/bench/streams
  gfortran -O2 -o "$WORK/formatted" "$here/formatted.f90"
  program "dd of 1.5 GB" dd if=/dev/zero of=data bs=150kB count=10000 status=none
  program "fio of 3 GiB" fio --name=write --filename=data --rw=write --bs=48k --size=3G --fallocate=none
  program "LAMMPS dumps" lmp -in "$here/dumps.lammps" -log none -screen none
  program "Fortran formatted" "$WORK/formatted"
  program h5py /usr/bin/python3 "$here/save.py" h5py
  program torch.save "$(tests/find-python.sh 2>/dev/null | tail -n 1)" "$here/save.py" torch
}

"$1"

#!/bin/bash
# Runs the benchmarks of docs/performance.md, keeps their output, and charts the headline ratios.
#
#   tests/bench/all.sh [--quick] [--scr PREFIX] [--veloc PREFIX] [--rclone PROGRAM]
#                      [--disk DIRECTORY] [--out DIRECTORY] [--chart FILE] [NAME...]
#
# The names are checkpoints, protection, pytorch, streams, files, wire, staging, s3, datasets, training, startup,
# reports, scale and large; all run by default. --quick takes fewer rounds, and leaves out large and the
# sections that have no headline. It needs root and an idle machine.
#
# NAME.txt and NAME.log go to --out (build/benchmarks). The chart (docs/headline.svg) is of all that is
# there, so one benchmark can be run again by itself. One that fails does not stop the others.
set -euo pipefail
bench=$(dirname "$(realpath "$0")")
top=$(realpath "$bench/../..")

misuse() {
  { echo "all.sh: $1" && sed -n '3,12s/^# \?//p' "$0"; } >&2
  exit 2
}

ALL=(checkpoints protection pytorch streams files wire staging s3 datasets training startup reports scale large)
names=() peers=() quick='' rclone='' disk=$top/build out=$top/build/benchmarks chart=$top/docs/headline.svg
while (($#)); do
  case $1 in
    --quick) quick=yes ;;
    --scr | --veloc | --rclone | --disk | --out | --chart)
      [[ ${2:-} ]] || misuse "$1 needs a path"
      path=$(realpath -m -- "$2")
      case $1 in
        --out) out=$path ;;
        --chart) chart=$path ;;
        --rclone)
          rclone=$(command -v -- "$2") || misuse "no program '$2'"
          rclone=$(realpath "$rclone")
          ;;
        *)
          [[ -d $path ]] || misuse "$1 takes a directory, and there is none at '$2'"
          if [[ $1 == --disk ]]; then disk=$path; else peers+=("$1" "$path"); fi
          ;;
      esac
      shift
      ;;
    *) if [[ $1 != *' '* && " ${ALL[*]} " == *" $1 "* ]]; then names+=("$1"); else misuse "unknown: '$1'"; fi ;;
  esac
  shift
done
if ((${#names[@]} == 0)); then
  names=("${ALL[@]}")
  [[ ! $quick ]] || unset 'names[-1]'
fi

# choose FULL QUICK: adds the words of one of them to the command.
choose() {
  local -a words
  if [[ $quick ]]; then read -ra words <<<"$2"; else read -ra words <<<"$1"; fi
  command+=("${words[@]}")
}

set_command() {
  case $1 in
    checkpoints) command=(run.sh --disk "$disk" "${peers[@]}") && choose '' tmpfs ;;
    protection) command=(protection.sh) ;;
    pytorch) command=(pytorch.sh "$disk") ;;
    streams) command=(streams/run.sh --disk "$disk") && choose '' '--rounds 3 calls' ;;
    files) command=(files/run.sh --disk "$disk") && choose '' '--rounds 3 disk tmpfs remote small latency balance' ;;
    wire) command=(wire.sh) && choose '' '1000 3' ;;
    staging) command=(staging.sh --disk "$disk") && choose '' '--rounds 1 large lazy small' ;;
    s3) command=(s3.sh "$rclone") && choose '' 3 ;;
    datasets) command=(datasets.sh --disk "$disk") && choose '--rounds 3' '--rounds 1 small' ;;
    training) command=(ai/run.sh --disk "$disk") ;;
    startup) command=(startup.sh) && choose 9 5 ;;
    reports) command=(report.sh) && choose 16 4 ;;
    scale) command=(scale.sh) ;;
    large) command=(run.sh --disk "$disk" large) ;;
  esac
}

cd "$top"
source tests/bench/lib.sh
mkdir -p build "$out"
describe_cpus >"$out/machine"
failed=()
for name in "${names[@]}"; do
  set_command "$name"
  echo "== $name: tests/bench/${command[*]}"
  began=$SECONDS
  if "$bench/${command[0]}" "${command[@]:1}" </dev/null 2>"$out/$name.log" | tee "$out/$name.txt"; then
    echo "== $name took $((SECONDS - began)) s"
  else
    failed+=("$name")
    tail -n 5 "$out/$name.log" >&2
    echo "== $name FAILED after $((SECONDS - began)) s; see $out/$name.log" >&2
  fi
done

python3 -B "$bench/headline/headline.py" "$out" "$chart" | tee "$out/headline" || failed+=("the chart")
if ((${#failed[@]})); then
  echo "These failed: ${failed[*]}" >&2
  exit 1
fi

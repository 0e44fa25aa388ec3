#!/bin/bash
# Benchmarks what a buffer adds to an empty 4-node job on a sandbox, and what an idle worker takes.
#
#   tests/bench/startup.sh [ROUNDS]
#
# It needs root.
# shellcheck disable=SC2016 # Some commands are for the sandbox.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bench/lib.sh
rounds=${1:-21}

build 'sandbox test'
prepare_lab build

run() { bb-sandbox exec "$lab" -- "$@"; }

# A job with Slurm's marker alone goes through the burst buffer plugin's cycles, and gets no buffer.
declare -A LINES=([plain]='' [marked]='#CISTERN_JOB' [buffer]='#BB buffer capacity=1GiB')

# Prints the seconds from sbatch to the script's first line. The scheduler runs once a second, so
# each job is submitted at a random moment.
time_start() {
  printf '%s\n' '#!/bin/bash' "${LINES[$1]}" 'echo "$EPOCHREALTIME" >began' >"$lab/pfs/job"
  run bash -ec 'rm -f began; sleep "0.$(printf %03d $((RANDOM % 1000)))"
    submitted=$EPOCHREALTIME
    sbatch --quiet --nodes=4 --output=/dev/null job
    until [[ -s began ]]; do sleep 0.2; done
    until [[ -z $(squeue -h) ]]; do sleep 0.2; done
    jq -n "$(<began) - $submitted"'
}
row() { printf '  %-52s %6.2f\n' "$1" "$(jq -n "$2")"; }

for setup in full plugin; do
  bb-sandbox up "$lab" --setup "$setup"
  for ((round = 0; round < rounds; round++)); do
    for kind in "${!LINES[@]}"; do measure "$kind" time_start "$kind"; done
  done
  plain=$(median plain) marked=$(median marked) buffer=$(median buffer)
  echo "$setup"
  row "without a buffer, seconds" "$plain"
  row "with one, seconds" "$buffer"
  if [[ $setup == full ]]; then
    row "Slurm's burst buffer cycles, seconds" "$marked - $plain"
    row "with, less those cycles / without" "($buffer - $marked + $plain) / $plain"
  else
    row "with / without" "$buffer / $plain"
    idle=$(run srun --nodes=4 --bb-capacity=1GiB bash -ec '
      ticks() { awk "{print \$14 + \$15}" "/proc/$(pgrep -x bb-worker)/stat"; }
      hostname >"$BB_JOB/$SLURM_PROCID"; sleep 2; before=$(ticks); sleep 60; echo $(($(ticks) - before))' | sort -n | tail -1)
    row "the busiest idle worker, % of a core over a minute" "$idle / $(getconf CLK_TCK) / 60 * 100"
  fi
  bb-sandbox down "$lab"
  rm -rf "$lab"
  times=()
done

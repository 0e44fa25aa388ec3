#!/bin/bash
# bbctl check and bbctl run, as an ordinary user and without the site's services.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

run() { as_user env CISTERN_CONF=/nowhere bbctl run --device device "$@"; }

nothing_runs() { says_no as_user pgrep -u bbuser 'bbd|bb-worker|sleep'; }

expect_run_left_nothing() {
  expect_equal "$(ls -A device)" ""
  expect_not as_user grep fuse.cistern /proc/mounts
  expect nothing_runs
}

test_check_prints_the_resolved_plan() {
  cp "$EXAMPLES/heat.sbatch" .
  expect_equal "$(as_user bbctl check heat.sbatch --json | jq -c '[.capacity_bytes, .stage_in, .stage_out]')" \
    "[1073741824,[{\"source\":\"$PWD/inputs\",\"destination\":\"\$BB_JOB/in\"}],[{\"source\":\"\$BB_JOB/out\",\"destination\":\"$PWD/results/heat.sbatch\"}]]"
  expect_exit 0 as_user bbctl check heat.sbatch
  expect_text "$SAID" "256 MiB on each of 4 nodes"
  expect_exit 1 as_user bbctl check absent.sh
  expect_exit 2 as_user bbctl check
  expect_exit 2 as_user bbctl chek heat.sbatch
}

test_run_stages_in_and_out_and_exits_as_its_command_did() {
  echo input >file
  expect_exit 7 run --bb 'buffer capacity=8MiB' --bb 'stage_in source=file destination=$BB_JOB' \
    --bb 'stage_out source=$BB_JOB/upper destination=out/' -- \
    sh -c 'tr a-z A-Z <"$BB_JOB/file" >"$BB_JOB/upper"; bbctl status; exit 7'
  expect_text "$SAID" "running"
  expect_equal "$(<out/upper)" INPUT
  expect_exit 127 run -- no-such-command
  expect_exit 7 as_user env --ignore-signal=CHLD CISTERN_CONF=/nowhere bbctl run --device device -- sh -c 'exit 7'
  expect_exit 9 run -- sh -c 'trap "exit 9" TERM; kill $PPID; while sleep 0.1; do :; done'
  expect_exit 1 run --bb 'stage_in source=absent destination=$BB_JOB' -- touch ran
  expect_text "$SAID" "line 1: stage_in: the source '$PWD/absent' does not exist"
  expect_not test -e ran
  expect_run_left_nothing
}

test_run_keeps_the_data_of_a_failed_stage_out_for_retry() {
  mkdir results
  expect_exit 1 run --bb 'stage_out source=$BB_JOB destination=results' -- sh -c 'seq 100000 >"$BB_JOB/file"'
  local kept
  kept=$(echo "$PWD"/device/*)
  expect_text "$SAID" "bbctl retry $kept"
  expect nothing_runs
  expect_exit 1 as_user bbctl retry "$kept"
  hand_over
  expect_exit 0 as_user bbctl retry "$kept"
  expect cmp <(seq 100000) results/file
  expect_run_left_nothing
}

test_run_drains_even_if_it_is_killed() {
  local signal
  for signal in TERM KILL; do
    run --bb 'stage_out source=$BB_JOB destination=results' -- \
      sh -c "echo saved >\$BB_JOB/$signal; kill -$signal \$PPID; exec sleep 600" || true
    eventually test -s "results/$signal"
    eventually rmdir device
  done
  eventually nothing_runs
}

test_run_spans_an_allocation_and_keeps_a_failed_stage_out_for_the_next() {
  echo input >file
  mkdir results
  submit --nodes=4 <<'END'
CISTERN_CONF=/nowhere bbctl run --device device --bb 'buffer capacity=64MiB protection=mirror' \
  --bb 'stage_in source=file destination=$BB_JOB' --bb 'stage_out source=$BB_JOB destination=results' -- \
  srun sh -c 'cp "$BB_JOB/file" "$BB_JOB/$(hostname)"'
END
  finish FAILED
  local kept
  kept=$(echo "$PWD"/device/*)
  expect_text "$(job_output)" "bbctl retry $kept"
  hand_over
  expect_exit 0 as_user salloc --nodes=4 bbctl retry "$kept"
  expect_equal "$(cat results/n? | xargs)" "input input input input"

  # From a login node, where there is no mount.
  expect_exit 3 as_user salloc --nodes=2 bbctl run --device /var/tmp --bb 'buffer capacity=8MiB' \
    --bb 'stage_out source=$BB_JOB destination=more' -- srun sh -c 'touch "$BB_JOB/$(hostname)"; exit 3'
  expect_equal "$(echo more/*)" "more/n1 more/n2"
  eventually queue_is_empty
  expect_equal "$(as_root_on n2 find /var/tmp /dev/shm -maxdepth 1 -name 'cistern*')" ""
  expect_run_left_nothing
}

test_run_says_how_to_drain_what_a_cancelled_job_has_left() {
  submit --nodes=2 --bb-capacity=8MiB <<'END'
trap : TERM
bbctl run --device device --bb 'buffer capacity=8MiB' --bb 'stage_out source=$BB_JOB destination=results' -- \
  srun sh -c 'hostname >"$BB_JOB/$(hostname)"; sync "$BB_JOB/$(hostname)"; echo >>written; exec sleep 600'
END
  eventually has_lines written 2
  as_user scancel "$JOB"
  finish CANCELLED
  local kept
  kept=$(echo "$PWD"/device/*)
  expect_text "$(job_output)" "bbctl retry $kept"
  expect_exit 0 as_user salloc --nodelist='n[1-2]' bbctl retry "$kept"
  expect_equal "$(cat results/* | xargs)" "n1 n2"
  eventually queue_is_empty
  expect_run_left_nothing
}

run_test "$1"

#!/bin/bash
# A requeued job goes on with nobody's help, and is told what was lost. It runs with the Lua adapters
# and without.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

test_jobs_that_are_requeued_as_they_stage_in_run() {
  # They are kept starting by an earlier job that cannot drain, as its worker is stopped.
  submit --nodelist=n1 --bb-capacity=8MiB --bb-stage-out='$BB_JOB,data' <<<'echo in >"$BB_JOB/file"; touch wrote; sleep 600'
  eventually test -e wrote
  local pid node
  local -a jobs=()
  pid=$(worker_on n1)
  as_root_on n1 kill -STOP "$pid"
  as_user scancel "$JOB"
  for node in n2 n3 n4 n2 n3 n4; do
    submit --nodelist="$node" --requeue --bb-capacity=8MiB --bb-stage-in=data <<<'cat "$BB_JOB/file"'
    jobs+=("$JOB")
  done
  for JOB in "${jobs[@]}"; do
    eventually buffer_shows '.state == "starting" and .nodes[0].worker_pid > 0'
    as_user scontrol requeue "$JOB"
  done
  as_root_on n1 kill -CONT "$pid"
  expect_second_runs "${jobs[@]:0:3}"
  expect_second_runs "${jobs[@]:3}"
}
# expect_second_runs JOB...: no two on one node, and only once all nodes are quiet. See restart_soon.
expect_second_runs() {
  eventually nodes_are_idle
  for JOB in "$@"; do restart_soon; done
  for JOB in "$@"; do
    finish COMPLETED
    expect_equal "$(job_output) $(buffer_status .restart)" "in 1"
  done
}
nodes_are_idle() { [[ $(node_states) == "idle idle idle idle" ]]; }

test_the_next_run_has_the_same_path_beside_the_held_data_of_the_last() {
  mkdir results # Root's, so the first run's drain fails.
  submit --nodelist=n1 --requeue <<'END'
#BB buffer capacity=8MiB
#BB stage_in source=results destination=$BB_JOB
#BB stage_out source=$BB_JOB destination=results
touch "$BB_JOB/run$((SLURM_RESTART_COUNT))"
realpath "$BB_JOB" >>paths
((SLURM_RESTART_COUNT)) || exec sleep 600
until [[ -e release ]]; do sleep 0.1; done
touch "$BB_JOB/late"
END
  eventually test -s paths
  as_user scontrol requeue "$JOB"
  restart_soon
  eventually has_lines paths 2
  expect_equal "$(uniq paths)" "/run/cistern/$JOB/job"
  expect_text "$(job_output)" "earlier run (restart 0): line 4: stage_out: copying '\$BB_JOB/run0'"
  expect_text "$(job_output)" "bbctl retry $JOB"

  # The earlier run's worker restarts, and then its buffer goes. Neither takes the mount away.
  local pid
  pid=$(as_user bbctl status "$JOB" --json | jq '.buffers[0].nodes[0].worker_pid')
  as_root_on n1 kill -KILL "$pid"
  eventually has_new_first_worker "$pid"
  hand_over
  as_user bbctl retry "$JOB" >/dev/null &
  eventually test ! -e "$SANDBOX/devices/n1/cistern-$JOB.0"
  touch release
  finish COMPLETED
  expect wait $!
  expect_equal "$(echo results/*)" "results/late results/run0 results/run1"
}
has_new_first_worker() { as_user bbctl status "$JOB" --json | jq -e ".buffers[0].nodes[0].worker_pid != $1"; }

test_a_job_whose_writer_is_lost_with_a_file_open_resumes_from_what_has_drained() {
  submit --nodes=2 --requeue <<'END'
#BB buffer capacity=16MiB
#BB stage_in source=state destination=$BB_JOB missing=skip
#BB stage_out source=$BB_JOB destination=state when=closed
((SLURM_RESTART_COUNT)) && exec cat "$BB_JOB/1.restart"
echo first >"$BB_JOB/1.restart"
until bbctl status "$SLURM_JOB_ID" --json | jq -e '.buffers[0].drained_files > 0' >/dev/null; do sleep 0.1; done
exec 3>"$BB_JOB/2.restart"; echo second >&3; sync "$BB_JOB/2.restart"
echo "$SLURMD_NODENAME" >writer; sleep 600
END
  eventually test -s writer -a -e state/1.restart
  local node
  node=$(<writer)
  lose_node "$node" --wipe
  restart_soon
  eventually grep -x first "$JOB.out"
  finish COMPLETED
  expect_text "$(job_output)" "earlier run (restart 0): node $node was lost"
  expect_text "$(job_output)" "2.restart"
  expect_exit 0 as_user bbctl wait "$JOB"
  as_user bbctl discard "$JOB" || true # Whether there is anything to give up is the drain's affair.
  revive_node "$node"
}

run_test "$1"

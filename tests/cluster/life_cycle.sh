#!/bin/bash
# A buffer's life cycle under Slurm's burst buffer plugin.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly -a SAVING=("buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results')

# Ends a job whose drain cannot finish until resume_drain, as one of its workers is stopped.
end_with_slow_drain() {
  SLOW=$(worker_on n4)
  as_root_on n4 kill -STOP "$SLOW"
  "$@"
}
resume_drain() { as_root_on n4 kill -CONT "$SLOW"; }
nodes_are_idle() { [[ $(node_states) == "idle idle idle idle" ]]; }

test_sbatch_and_check_refuse_a_wrong_directive_with_line_cause_and_fix() {
  printf '%s\n' '#!/bin/bash' '#BB buffer capacity=1GiB' '#BB stage_in sorce=%s`touch${IFS}x`' true >bad.sh
  local message="line 3: unknown key 'sorce'; did you mean 'source'?"
  expect_exit 1 as_user sbatch bad.sh
  expect_text "$SAID" "$message"
  expect_exit 1 as_user sbatch <bad.sh
  expect_text "$SAID" "$message"
  expect_exit 1 as_user bbctl check bad.sh
  expect_text "$SAID" "$message"

  printf '%s\n' '#!/bin/bash' '#BB buffer capacity=1GiB' '#BB checkpoint destination=all' true >array.sh
  expect_exit 1 as_user sbatch --array=1-2 array.sh
  expect_text "$SAID" "line 3: the array's tasks would resume each other's checkpoints"
  expect_exit 1 as_user sbatch -N1 : -N1 array.sh
  expect_text "$SAID" "a heterogeneous job cannot have a buffer"
  expect_exit 1 as_user srun --bb='#BB buffer capacity=1PiB' true
  expect_text "$SAID" "--bb, line 1: the buffer needs 1 PiB on each of 1 node"
  expect queue_is_empty
}

test_nodes_go_to_the_next_job_while_dependants_wait_for_the_drain() {
  hold_buffer "${SAVING[@]}"
  on n2 'echo done >file'
  local first=$JOB pid
  pid=$(worker_on n2)
  submit --dependency="afterburstbuffer:$first" <<<'cat results/file'
  local dependant=$JOB
  JOB=$first end_with_slow_drain touch release
  submit --nodes=4 --exclusive <<<'true'
  finish COMPLETED
  expect_equal "$(JOB=$first job_state) $(JOB=$dependant job_state)" "STAGE_OUT PENDING"
  expect_equal "$(as_root_on n2 ps -L -o nice= -p "$pid" | sort -u | xargs)" 10
  expect_text "$(as_user scontrol show burst)" "JobID=$first "
  expect_text "$(as_user scontrol show bbstat | xargs)" "nodes: 4 of 4 up"

  in_sandbox --user bbslurm -- sh -c 'bbctl wait --node "n[1-2]" && bbctl status "$0" | head -1' "$first" >powered-down 2>said &
  eventually grep "waiting for the buffer of job $first" said
  expect_exit 1 as_user bbctl wait --node n1
  expect_exit 1 in_sandbox --root -- bbctl wait --node n9
  kill_daemon "bbd --coordinator"
  resume_drain
  expect wait $!
  JOB=$dependant
  finish COMPLETED
  expect_equal "$(job_output) $(<powered-down)" "done job $first of bbuser: drained"
}

test_stage_in_comes_before_the_time_starts_and_scancel_stops_it() {
  hold_buffer "${SAVING[@]}"
  on n2 'echo done >file'
  local first=$JOB released
  end_with_slow_drain touch release
  eventually nodes_are_idle
  # These two stage in from where the first has yet to drain to.
  submit --time=1 <<'END'
#BB buffer capacity=8MiB
#BB stage_in source=results/file destination=$BB_JOB
cat "$BB_JOB/file"; SLURM_TIME_FORMAT=%s squeue -h -j "$SLURM_JOB_ID" -o %e
END
  local waiting=$JOB
  submit_file job.sh
  eventually buffer_shows '.state == "starting" and .nodes[0].worker_pid > 0'
  expect_equal "$(job_state)" CONFIGURING
  as_user scancel "$JOB"
  eventually buffer_shows '.state == "failed" and .nodes[0].reserved_bytes == 0'
  expect_not test -e "$JOB.out"

  JOB=$waiting
  eventually job_is_older_than 5
  released=$(date +%s)
  resume_drain
  finish COMPLETED
  expect_equal "$(head -1 "$JOB.out")" "done"
  expect test "$(tail -1 "$JOB.out")" -ge $((released + 59))
  JOB=$first finish COMPLETED
}

test_a_job_that_runs_out_of_time_in_a_write_stages_out_once() {
  submit --nodes=2 --time=1 < <(printf '#BB %s\n' "${SAVING[@]}" &&
    echo 'exec >"$BB_JOB/log"; echo first; touch writing; while sleep 0.01; do echo more; done')
  eventually test -e writing
  in_sandbox --root -- scontrol update job="$JOB" endtime=now+1
  finish TIMEOUT
  expect_equal "$(uniq results/log | xargs)" "first more"
  expect_equal "$(buffer_status .drained_bytes)" "$(stat -c %s results/log)"
}

test_a_failed_stage_out_keeps_dependants_waiting_until_a_retry() {
  mkdir results
  as_root_on n1 mount -t tmpfs -o size=1M,mode=1777 tmpfs results
  submit --nodelist=n1 < <(printf '#BB %s\n' "${SAVING[@]}" && echo 'head -c 2M /dev/zero >"$BB_JOB/file"')
  eventually buffer_shows '.state == "held"'
  expect_text "$(job_output)" "No space left on device"
  expect_text "$(job_output)" "the data is kept until $(date -d '7 days' +%Y-%m)"
  local first=$JOB
  submit --dependency="afterburstbuffer:$first" <<<'stat -c %s results/file'
  local dependant=$JOB
  submit <<<'true' # By its end, the scheduler has looked at the other.
  finish COMPLETED
  expect_equal "$(JOB=$first job_state) $(JOB=$dependant job_state)" "STAGE_OUT PENDING"
  as_root_on n1 umount results
  hand_over
  as_user bbctl retry "$first"
  JOB=$dependant
  finish COMPLETED
  expect_equal "$(job_output)" 2097152
}

test_one_users_failed_drains_take_few_of_slurms_hooks_and_all_end_after_a_retry() {
  mkdir results
  submit --array=1-10 < <(printf '#BB %s\n' "${SAVING[@]}" && echo 'touch "$BB_JOB/$SLURM_JOB_ID"
    until [[ $SLURM_JOB_ID != "$SLURM_ARRAY_JOB_ID" || -e last.go ]]; do sleep 0.1; done')
  eventually are_told_to_retry 1
  touch last.go
  eventually are_told_to_retry 2
  eventually are_held 10
  hand_over
  as_user bbctl status --json | jq '.buffers[].job' >held
  as_user bbctl retry "$JOB" # This task's id is also the whole array's.
  eventually are_told_to_retry 1
  expect are_held 9
  grep -vx "$JOB" held | as_user xargs -n 1 bbctl retry
  eventually queue_is_empty
  expect_equal "$(ls results)" "$(sort held)"
}
are_told_to_retry() { [[ $(as_user squeue -h -r -o %r | grep -c "bbctl retry") == "$1" ]]; }
are_held() { [[ $(as_user bbctl status | grep -c held) == "$1" ]]; }

test_a_script_that_submits_itself_again_carries_no_old_options() {
  submit --bb-capacity=8MiB <<'END'
df -B1M --output=size "$BB_JOB" | tail -1
[[ $1 ]] || sbatch --output=again.out --bb-capacity=16MiB "$0" again
END
  finish COMPLETED
  eventually queue_is_empty
  expect_equal "$(xargs <again.out)" 16
}

test_scancel_hurry_gives_up_the_data_and_plain_scancel_does_not() {
  hold_buffer "${SAVING[@]}"
  on n2 'echo unwanted >file'
  as_user scancel --hurry "$JOB"
  finish CANCELLED
  expect_exit 1 as_user bbctl wait "$JOB"
  expect_text "$SAID" "discarded by scancel --hurry"
  expect_not test -e results

  mkdir results
  hold_buffer "${SAVING[@]}"
  on n2 'echo wanted >file'
  as_user scancel "$JOB"
  eventually buffer_shows '.state == "held"'
  as_user scancel "$JOB" || true
  expect_equal "$(job_state) $(buffer_status .state)" "STAGE_OUT held"
  as_user scancel --hurry "$JOB"
  finish CANCELLED
  expect_exit 1 as_user bbctl wait "$JOB"
}

test_a_requeue_in_a_slow_stage_out_and_a_late_epilog_leave_the_new_run_alone() {
  SBATCH_FLAGS=--requeue hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results/%r'
  on n2 'echo first >file'
  rm buffer
  end_with_slow_drain as_user scontrol requeue "$JOB"
  eventually nodes_are_idle
  resume_drain
  restart_soon
  eventually test -s buffer
  BUFFER=$(<buffer)
  expect_equal "$(<results/0/file) $(on n2 ls)" "first "
  cp "$CISTERN_PROGRAMS/knocker" .
  as_root_on n2 ./knocker first-epilog /run/cistern/bbd.sock "$JOB"
  in_sandbox --root -- bbctl slurm teardown "$JOB"
  on n2 'echo second >file'
  release_buffer
  expect_equal "$(<results/1/file)" second
}

test_a_requeued_job_resumes_after_losing_a_node_and_unprotected_files() {
  cp "$CISTERN_PROGRAMS/actor" .
  submit --nodes=3 --exclusive --requeue <<'END'
#BB buffer capacity=96MiB
#BB checkpoint destination=saved drain_every=100
#BB stage_out source=$BB_JOB destination=results/%r
((SLURM_RESTART_COUNT)) && exec srun ./actor open restore
srun sh -c 'echo unprotected >"$BB_JOB/$SLURMD_NODENAME"; sync "$BB_JOB/$SLURMD_NODENAME"'
srun ./actor open save=1 protected && touch saved.once && sleep 600
END
  eventually test -e saved.once
  lose_node n2 --wipe
  restart_soon
  eventually grep "restored 1" "$JOB.out"
  finish COMPLETED
  expect_equal "$(as_user bbctl status "$JOB" --json | jq -c '[.buffers[].state]')" '["held","drained"]'
  as_user bbctl discard "$JOB"
  revive_node n2
}

run_test "$1"

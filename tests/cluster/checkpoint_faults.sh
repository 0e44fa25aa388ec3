#!/bin/bash
# Checkpoints while programs, workers and storage fail.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

expect_latest_intact() { expect_exit 0 bbctl verify saved/actor/latest; }

test_a_save_is_drained_though_every_rank_is_killed_at_once() {
  local how version=0
  for how in "open save=1" "open=arena=1MiB save=2" "open defer=3 captured"; do
    submit_actor --nodes=4 <<<"srun ./actor $how die"
    finish FAILED
    expect_equal "$(readlink saved/actor/latest)" $((++version))
    expect_latest_intact
  done
}

killed_or_over() { [[ -e killed ]] || ! kill -0 "$1"; }

# kill_at_each_step COMMAND...: runs the actor, with a drain that is killed one step later each time.
kill_at_each_step() {
  cp "$CISTERN_PROGRAMS"/{actor,../lib/killer.so} .
  local open="open=destination=saved keep=1" step run
  expect_exit 0 mpi_actor 1 "$open" save=1 close
  for ((step = 1; ; step++)); do
    as_user env LD_PRELOAD="$PWD/killer.so" KILL_AT=$step KILL_NOTE="$PWD/killed" OMPI_MCA_ess_singleton_isolated=1 \
      "$@" ./actor "$open" restore save=$((step + 1)) drained close &>run.out &
    run=$!
    eventually killed_or_over "$run"
    [[ -e killed ]] || break
    expect_latest_intact
    echo go on >killed
    wait "$run" || true
    rm killed
    expect_latest_intact
  done
  expect wait "$run"
  expect test "$step" -gt 6
  expect_equal "$(ls -A saved/actor)" "$((step + 1))"$'\nlatest'
}

test_a_worker_that_is_killed_at_any_step_of_a_drain_leaves_a_whole_latest() {
  kill_at_each_step bbctl run --
}

test_a_program_without_a_buffer_that_is_killed_at_any_step_leaves_a_whole_latest() {
  kill_at_each_step env
}

test_a_version_that_keeps_crashing_the_program_is_marked_and_passed_over() {
  local open="open=destination=saved max_restarts=2"
  expect_exit 0 mpi_actor 2 "$open" save=2 save=3 close
  submit_actor --nodes=2 <<<"srun --kill-on-bad-exit ./actor '$open' restore crash-on=3 close"
  finish FAILED
  expect_exit 137 mpi_actor 2 "$open" restore crash-on=3 close
  expect_text "$SAID" "restored 3"

  submit_actor --nodes=2 <<<"srun ./actor '$open' restore crash-on=3 save=4 drained save=5 close"
  finish COMPLETED
  expect_text "$(job_output)" "restored 2"
  expect_text "$(job_output)" "to undo that, delete '$PWD/saved/actor/3/cistern.rejected'"
  expect_equal "$(bbctl checkpoints saved --json | jq -c '[.checkpoints[] | [.version, .state]]')" \
    '[[5,"complete"],[4,"complete"],[3,"rejected"]]'
  rm -r saved/actor/{4,5,3/cistern.rejected}
  expect_exit 0 mpi_actor 2 "$open" restore close
  expect_equal "$SAID" "restored 3"
}

test_preemptions_never_mark_a_version() {
  local open="open=destination=saved max_restarts=1" way
  expect_exit 0 mpi_actor 2 "$open" save=2 save=3 close
  for way in scancel "scontrol requeuehold"; do
    submit_actor --nodes=4 <<<"srun ./actor '$open' restore pause=running"
    eventually rm running.reached
    expect_equal "$(job_output)" "restored 3"
    # shellcheck disable=SC2086 # It may be two words.
    in_sandbox --root -- $way "$JOB"
    as_user bbctl wait "$JOB"
    as_user scancel "$JOB"
  done
  as_user sh -c 'mpirun -n 2 --oversubscribe ./actor "$0" restore pause=running & echo $! >pid; wait' "$open" &>run.out &
  eventually rm running.reached
  as_user pkill -TERM --parent "$(<pid)" # The ranks, since the mpirun of Open MPI 6 does not pass it on.
  wait $!
  expect_exit 0 mpi_actor 2 "$open" restore close
  expect_equal "$SAID" "restored 3"
  eventually queue_is_empty
}

# footprint NODE PID: its resident KiB and open descriptors.
footprint() { as_root_on "$1" sh -c "awk '/^RssAnon|^RssShmem/ {n += \$2} END {print n}' /proc/$2/status; ls /proc/$2/fd | wc -l"; }
footprints() {
  footprint n1 "$(worker_on n1)"
  footprint n1 "$(as_root_on n1 pgrep -n -x actor)"
  du -sk "$SANDBOX/devices/n1" | cut -f 1
}

test_five_hundred_checkpoints_leave_memory_descriptors_and_the_device_flat() {
  submit_actor --nodes=1 <<<'srun ./actor open save-up-to=100 drained pause=early save-up-to=600 drained pause=late close'
  local -a early late
  eventually test -e early.reached
  mapfile -t early < <(footprints)
  touch early.go
  eventually test -e late.reached
  mapfile -t late < <(footprints)
  touch late.go
  finish COMPLETED
  echo "worker KiB and descriptors, rank KiB and descriptors, device KiB: ${early[*]} -> ${late[*]}"
  # A leak of one save in a hundred would be 23 MiB. One more recycled segment file is 4.6.
  expect test "${late[0]}" -le $((early[0] + 8192)) -a "${late[2]}" -le $((early[2] + 1024))
  expect test "${late[1]}" -le $((early[1] + 2)) -a "${late[3]}" -le "${early[3]}"
  expect test "${late[4]}" -le $((early[4] + 8192))
}

test_a_job_goes_on_while_backing_storage_stalls_and_then_drains_its_newest() {
  # Backing storage is another buffer, whose worker is stopped.
  cp "$CISTERN_PROGRAMS/actor" .
  cat >inner.sh <<'END'
mpirun -n 2 --oversubscribe ./actor open save=1 drained pause=stall save-up-to=20 protected pause=lag drained close &
until [ -e lag.reached ]; do sleep 0.1; done
until bbctl status 1 | grep "'actor': committed 20, drained 1"; do sleep 0.1; done >lag.shown
wait $!
END
  as_user bbctl run -- sh -c 'bbctl status --json | jq .buffers[0].nodes[0].worker_pid >pid
    bbctl run --bb "checkpoint destination=$BB_JOB keep=99" -- sh inner.sh && ls "$BB_JOB/actor" >drained' &>run.out &
  eventually test -e stall.reached
  as_user kill -STOP "$(<pid)"
  touch stall.go
  eventually test -s lag.shown
  as_user kill -CONT "$(<pid)"
  touch lag.go
  expect wait $!
  expect_equal "$(xargs <drained) $(<run.out)" "1 20 latest "
}

# Every rank printed the same reason for the step.
expect_one_reason() {
  expect_equal "$(job_output | grep "^$1 failed" | sort | uniq -c | awk '{print $1}')" 4
  expect_text "$(job_output)" "$2"
}

test_all_ranks_get_one_reason_when_a_worker_is_absent() {
  submit_actor --nodes=4 <<<'touch started; until [[ -e go ]]; do sleep 0.1; done; srun ./actor open'
  eventually test -e started
  as_root_on n3 rm "/run/cistern/$JOB/worker.sock"
  touch go
  finish FAILED
  expect_one_reason open "rank 2: cannot reach the buffer's worker"
}

is_in_a_call() { as_root_on n3 ss -x -l -H "src /run/cistern/$JOB/worker.sock" | awk '{exit $3 == 0}'; }

test_all_ranks_get_one_reason_when_a_worker_dies_in_a_call_and_then_go_on() {
  submit_actor --nodes=4 <<<'srun ./actor open save=1 drained pause=before save=2 pause=after protected save=3 close'
  eventually test -e before.reached
  local pid
  pid=$(worker_on n3)
  as_root_on n3 kill -STOP "$pid"
  touch before.go
  eventually is_in_a_call
  as_root_on n3 kill -KILL "$pid"
  eventually test -e after.reached
  eventually on_node_in_buffer n3
  touch after.go
  finish COMPLETED
  expect_one_reason save=2 "rank 2: cannot reach the buffer's worker"
  expect_equal "$(echo saved/actor/*)" "saved/actor/1 saved/actor/3 saved/actor/latest"
  expect_latest_intact
}

on_node_in_buffer() { in_sandbox --node "$1" -- ls "/run/cistern/$JOB/job"; }

test_the_next_job_waits_for_the_drain_of_the_last_and_resumes_from_it() {
  # The first job cannot drain while its second worker is stopped.
  submit_actor --nodelist=n1,n2 <<<'srun ./actor open=drain_every=9 save=7 protected pause=end'
  eventually test -e end.reached
  local first=$JOB pid
  pid=$(worker_on n2)
  as_root_on n2 kill -STOP "$pid"
  touch end.go
  eventually grep -q draining saved/actor/.claim
  submit_actor --nodelist=n3,n4 <<<'srun ./actor open restore close'
  eventually grep -q "waiting: job $first is still draining" "$JOB.out"
  as_root_on n2 kill -CONT "$pid"
  finish COMPLETED
  expect_text "$(job_output)" "restored 7"
  as_user bbctl wait "$first"
}

test_the_next_job_is_refused_while_the_last_ones_drain_has_failed() {
  submit_actor <<<'srun ./actor open=drain_every=9 save=7 close && chmod 555 saved/actor'
  finish COMPLETED
  local first=$JOB
  submit_actor <<<'srun ./actor open restore close'
  finish FAILED
  expect_text "$(job_output)" "job $first has a newer checkpoint than '$PWD/saved/actor' holds"
  chmod 755 saved/actor
  as_user bbctl retry "$first"
  submit_file job.sh
  finish COMPLETED
  expect_equal "$(job_output)" "restored 7"
}

test_two_running_jobs_cannot_share_a_destination_and_name() {
  submit_actor --nodelist=n1 <<<'srun ./actor open save=1 pause=first save=2 close'
  eventually test -e first.reached
  local first=$JOB
  submit_actor --nodes=4 --ntasks=4 <<<'srun ./actor open restore save=9 close'
  expect_exit 1 mpi_actor 2 open=destination=./saved/../saved/ restore save=9 close
  expect_text "$SAID" "is in use by job $first"
  finish FAILED
  expect_one_reason open "is in use by job $first, which is running"
  touch first.go
  JOB=$first
  finish COMPLETED
  expect_equal "$(ls -A saved/actor)" $'1\n2\nlatest'
}

run_test "$1"

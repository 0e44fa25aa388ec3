#!/bin/bash
# Cistern's own processes die, and data does not.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/cluster/manual.sh
source "$(dirname "$0")/manual.sh"

test_a_killed_worker_comes_back_with_its_files() {
  head -c 40M /dev/urandom >original
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n2 "mkdir mine && cp $PWD/original mine/file"
  local node
  for node in n1 n2; do
    restart_worker_on "$node"
    eventually on "$node" "cmp $PWD/original mine/file"
  done
  release_buffer
  expect cmp original results/mine/file
  expect_equal "$(grep -c "worker on node n[12] died, and was restarted" "$JOB.out")" 2
}

test_a_job_runs_on_while_bbd_and_the_coordinator_are_upgraded() {
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  local pid program node
  pid=$(worker_on n1)
  for program in "$CISTERN_PREFIX"/bin/{bbd,bb-worker}; do cp -p "$program" "$program.new" && mv "$program.new" "$program"; done
  kill_daemon bbd --node n1
  signal_daemon TERM bbd --node n2
  kill_daemon "bbd --coordinator"
  on n1 'echo meanwhile >file'
  eventually buffer_shows '.nodes[0].used_bytes == 10'
  expect_equal "$(worker_on n1)" "$pid"
  for node in n2 n3; do # Under a new bbd, and under one whose program has been replaced.
    restart_worker_on "$node"
    eventually on "$node" 'grep meanwhile file'
  done
  release_buffer
  expect_equal "$(<results/file)" meanwhile
}

test_held_data_survives_the_reboot_of_its_nodes() {
  mkdir results
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n3 'mkdir from-n3 && seq 100000 >from-n3/file'
  release_buffer
  local node pid
  for node in n1 n3; do
    pid=$(worker_on "$node")
    bb-sandbox kill-node "$SANDBOX" "$node"
    bb-sandbox start-node "$SANDBOX" "$node"
    eventually buffer_shows ".nodes[] | select(.name == \"$node\") | .worker_pid != $pid"
  done
  hand_over
  expect_exit 0 as_user bbctl retry "$JOB"
  expect cmp <(seq 100000) results/from-n3/file
}

test_a_flipped_bit_reads_as_an_error_and_is_never_staged_out() {
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n2 'head -c 1M /dev/zero >damaged'
  on n3 'echo fine >intact'
  printf '\1' | dd of="$(echo "$SANDBOX"/devices/n2/*/data/segment-*)" bs=1 seek=70000 conv=notrunc status=none
  expect_exit 1 on n4 'cat damaged >/dev/null'
  expect_text "$SAID" "Input/output error"
  release_buffer
  expect_equal "$(ls -A results)" intact
  expect_text "$(job_output)" "fails its checksum"
  as_user bbctl discard "$JOB"
}

test_a_file_that_only_the_device_has_is_checked_and_takes_no_room_in_its_cache() {
  hold_buffer "buffer capacity=64MiB"
  head -c 4M /dev/urandom >original
  on n2 "cp '$PWD/original' file && sync file"
  local segment
  segment=$(echo "$SANDBOX"/devices/n2/*/data/segment-*)
  evict() { dd of="$segment" oflag=nocache conv=notrunc,fdatasync count=0 status=none; }
  evict
  expect on n2 "dd if=file bs=1M iflag=direct status=none | cmp - '$PWD/original'"
  expect_equal "$(fincore --raw --noheadings --output PAGES "$segment")" 0
  printf 'not this' | dd of="$segment" bs=1 seek=2000000 conv=notrunc status=none
  evict
  expect_exit 1 on n2 'dd if=file of=/dev/null bs=1M iflag=direct'
  expect_text "$SAID" "Input/output error"
  release_buffer
}

test_without_bbd_a_job_with_a_buffer_is_requeued_or_else_fails_and_others_run() {
  as_root_on n1 mv /run/cistern/bbd.sock /run/bbd.away
  submit --nodelist=n1 <<<'srun echo fine'
  eventually job_is_over
  local plain=$JOB
  submit --nodelist=n1 <<<$'#BB buffer capacity=8MiB\ntouch "$BB_JOB/file"'
  eventually job_was_requeued
  local requeued=$JOB
  submit --nodelist=n1 --no-requeue <<<$'#BB buffer capacity=8MiB\ntouch ran'
  as_user srun --nodelist=n1 --bb="capacity=8MiB" touch ran 2>by-text &
  expect_exit 1 as_user srun --nodelist=n1 --bb-capacity=8MiB --export=NONE touch ran
  expect_not wait $!
  eventually job_is_over
  as_root_on n1 mv /run/bbd.away /run/cistern/bbd.sock

  expect_equal "$(<"$plain.out") $(job_state)" "fine FAILED"
  expect_text "$(job_output)" "cannot reach this node's bbd"
  expect_text "$(<by-text)" "cannot reach this node's bbd"
  expect_not test -e ran
  JOB=$requeued
  restart_soon
  finish COMPLETED
}

# start_slowly [sbatch's options]: $JOB is kept starting by $EARLIER, which cannot drain until
# let_it_start, as its worker is stopped.
start_slowly() {
  submit --nodelist=n2 <<<$'#BB buffer capacity=8MiB\n#BB stage_out source=$BB_JOB destination=data\nsleep 600'
  eventually buffer_shows '.state == "running"'
  EARLIER=$JOB STOPPED=$(worker_on n2)
  as_root_on n2 kill -STOP "$STOPPED"
  as_user scancel "$EARLIER"
  submit --nodelist=n1 "$@" <<<$'#BB buffer capacity=8MiB\n#BB stage_in source=data destination=$BB_JOB\ntouch ran'
  eventually buffer_shows '.state == "starting" and .nodes[0].worker_pid > 0'
}
let_it_start() { as_root_on n2 kill -CONT "$STOPPED"; }

test_a_job_does_not_wait_for_good_on_a_coordinator_that_has_stopped() {
  start_slowly --no-requeue
  signal_daemon STOP "bbd --coordinator"
  eventually job_is_over
  signal_daemon CONT "bbd --coordinator"
  expect_equal "$(job_state)" FAILED
  expect_text "$(job_output)" "coordinator went away"
  expect_not test -e ran
  let_it_start
  expect_exit 1 as_user bbctl wait "$JOB"
  expect_exit 0 as_user bbctl wait "$EARLIER"
  eventually queue_is_empty
}

test_a_job_that_starts_slowly_outlasts_a_reconfiguration_of_slurm() {
  start_slowly
  # Nodes register again, and Slurm must not take a slow start for a lost job.
  eventually job_is_older_than 25
  in_sandbox --root -- scontrol reconfigure
  eventually job_is_older_than 40
  expect_not job_was_requeued
  let_it_start
  eventually has_run_or_is_pending
  [[ -e ran ]] || restart_soon
  finish COMPLETED
  eventually queue_is_empty
}
has_run_or_is_pending() { [[ -e ran ]] || job_is_pending; }

test_a_job_that_starts_slowly_outlasts_a_restart_of_slurmctld() {
  start_slowly
  eventually job_is_older_than 5
  restart_unit slurmctld
  eventually as_user scontrol ping
  let_it_start
  restart_soon
  finish COMPLETED
  expect test -e ran
  eventually queue_is_empty
}

test_a_process_that_outlives_its_job_does_not_hold_the_node() {
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n2 "exec 3>open; echo written >&3; touch $PWD/holding
    until [[ -e $PWD/over ]]; do sleep 0.1; done; ! echo late >&3" 2>/dev/null &
  eventually test -e holding
  release_buffer
  touch over
  expect wait $!
  expect_equal "$(<results/open)" written
}

run_test "$1"

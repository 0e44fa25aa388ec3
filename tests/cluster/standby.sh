#!/bin/bash
# Two coordinators, on ctl and n4, of which one is active.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

new_site_with_standby() {
  new_site --edit 'sed -i "/^coordinator/a standby_coordinator = \"n4\"\ncoordinator_directory = \"$PWD/../state/shared\"" bbd.toml
    printf "[staging]\nmax_rate = \"10MB/s\"\n" >>bbd.toml'
  as_root_on n4 setsid -f bash -c 'while :; do bbd --coordinator; sleep 1; done' </dev/null &>"$SANDBOX/log/standby.log"
  eventually grep "standing by" "$SANDBOX/log/standby.log"
}

active() { cat "$SANDBOX"/state/shared/term-*/host; }
is_active() { [[ $(active) == "$1" ]]; }
# on_host HOST FUNCTION ARGUMENT...: for those that end with bb-sandbox exec's options.
on_host() { if [[ $1 == ctl ]]; then "${@:2}"; else "${@:2}" --node "$1"; fi; }

# Its machine stays down until the other has taken over.
lose_active_coordinator() {
  local lost other=ctl
  lost=$(active)
  [[ $lost != ctl ]] || other=n4
  on_host "$lost" keep_daemon_down "bbd --coordinator"
  eventually is_active "$other"
  on_host "$lost" let_daemon_start
}

test_a_job_outlasts_the_loss_of_the_active_coordinator_in_each_of_its_phases() {
  new_site_with_standby
  head -c 40M /dev/urandom >input
  mkdir results
  submit --nodes=3 <<'END'
#BB buffer capacity=128MiB
#BB stage_in source=input destination=$BB_JOB/data
#BB stage_out source=$BB_JOB/data destination=output
#BB stage_out source=$BB_JOB/note destination=results/note
until [[ -e release ]]; do sleep 0.1; done
srun cmp input "$BB_JOB/data" && echo whole >"$BB_JOB/note"
END
  eventually buffer_shows '.state == "staging-in"'
  lose_active_coordinator
  eventually buffer_shows '.state == "running"'
  lose_active_coordinator
  touch release
  eventually buffer_shows '.state == "draining"'
  lose_active_coordinator
  eventually buffer_shows '.state == "held"'
  lose_active_coordinator
  hand_over
  expect_exit 0 as_user bbctl retry "$JOB"
  expect_equal "$(<results/note) $(buffer_status .restart)" "whole 0"
  expect cmp input output
  eventually queue_is_empty
}

test_a_coordinator_that_was_stalled_does_nothing_beside_its_successor() {
  new_site_with_standby
  signal_daemon STOP "bbd --coordinator"
  eventually is_active n4
  eventually as_user bbctl status
  sed '/^standby_coordinator/d' "$SANDBOX/etc/bbd.toml" >first.toml
  as_user env CISTERN_CONF=first.toml bbctl persistent create twin --capacity 8MiB &>said &
  sleep 1
  signal_daemon CONT "bbd --coordinator"
  expect_not wait $!
  expect_text "$(<said)" "cannot reach the coordinator"
  eventually grep "standing by" "$SANDBOX/log/coordinator.log"
  expect grep -q "another coordinator has taken over" "$SANDBOX/log/coordinator.log"
  expect_equal "$(active) $(ls "$SANDBOX/state/shared/buffers")" "n4 "
}

test_while_neither_coordinator_answers_a_job_with_a_buffer_waits_in_the_queue() {
  new_site_with_standby
  keep_daemon_down "bbd --coordinator" --node n4
  keep_daemon_down "bbd --coordinator"
  submit --no-requeue --bb-capacity=8MiB --bb-stage-out=file,saved <<<'echo ran >"$BB_JOB/file"'
  expect_equal "$(as_user srun echo plain)" plain
  eventually job_has_waited 65
  expect job_is_pending
  let_daemon_start --node n4
  finish COMPLETED
  eventually queue_is_empty
  expect_equal "$(<saved)" ran
}
job_has_waited() { (($(date +%s) - $(stat -c %Y job.sh) > $1)); }

run_test "$1"

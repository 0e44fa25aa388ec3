#!/bin/bash
# What becomes of held data while a node or the coordinator is away, and how its owner hears of it.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

test_jobs_whose_only_node_has_died_wait_for_it_for_a_bounded_time() {
  new_site --edit "sed -i '/^gres/a node_wait_seconds = 5' bbd.toml"
  in_sandbox --root -- scontrol update nodename='n[2-4]' state=drain reason=later
  submit --no-requeue --bb-capacity=8MiB <<<'touch scratching; sleep 600'
  local scratch=$JOB
  submit --requeue <<'END'
#BB buffer capacity=8MiB
#BB stage_in source=state destination=$BB_JOB missing=skip
#BB stage_out source=$BB_JOB destination=state when=closed
((SLURM_RESTART_COUNT)) && exec cat "$BB_JOB/restart"
echo first >"$BB_JOB/restart"; sleep 600
END
  eventually test -e scratching -a -e state/restart
  lose_node n1
  in_sandbox --root -- scontrol update nodename='n[2-4]' state=resume
  restart_soon
  eventually grep -x first "$JOB.out"
  finish COMPLETED
  expect_text "$(job_output)" "earlier run (restart 0): node n1: its bbd does not answer"
  expect_text "$(job_output)" "bbctl discard $JOB"
  expect_exit 0 as_user timeout 10 bbctl discard "$JOB"

  # No worker is left to write this. The job had no destination, so it needs nobody's attention.
  JOB=$scratch
  finish NODE_FAIL
  expect_text "$(job_output)" "cistern: error: node n1: its bbd does not answer"
  revive_node n1
  eventually has_no_buffers
}

test_data_whose_time_ran_out_in_an_outage_gets_more_and_its_expiry_is_told() {
  new_site --edit "sed -i '/^gres/a keep_held_seconds = 6' bbd.toml"
  mkdir results
  submit --bb-capacity=8MiB --bb-stage-out='$BB_JOB,results' <<<'touch "$BB_JOB/file"'
  eventually buffer_shows '.state == "held"'
  local date
  date=$(buffer_status .kept_until)
  signal_daemon STOP "bbd --coordinator"
  eventually is_past "$date"
  kill_daemon "bbd --coordinator"
  eventually grep "there is more time" "$JOB.out"
  expect buffer_shows ".state == \"held\" and .kept_until > $date"
  eventually grep "error: the data that was kept has expired" "$JOB.out"
  as_user scancel --hurry "$JOB"
  eventually has_no_buffers
}
is_past() { (($(date +%s) > $1)); }

test_a_job_with_no_buffer_runs_whichever_daemon_is_down_or_stuck() {
  new_site
  local daemon
  local -a where
  for daemon in "bbd --coordinator" bbd; do
    where=()
    [[ $daemon != bbd ]] || where=(--node n1)
    signal_daemon STOP "$daemon" "${where[@]}"
    expect_plain_jobs_run
    keep_daemon_down "$daemon" "${where[@]}"
    expect_plain_jobs_run
    let_daemon_start "${where[@]}"
    eventually as_root_on n1 bbctl doctor
  done
}
# Each wait of a job that has a buffer is 10 s or more.
expect_plain_jobs_run() {
  expect_equal "$(as_user timeout 9 srun --nodelist=n1 echo ran)" ran
  submit --nodelist=n1 <<<'srun echo ran'
  CISTERN_TEST_TIMEOUT=14 finish COMPLETED
  expect_equal "$(job_output) $(node_states -n n1)" "ran idle"
}

test_power_saving_takes_no_node_that_is_draining() {
  new_site --edit 'printf "%s\n" {Suspend,Resume}Program=/bin/true SuspendTime=3600 SuspendTimeout=1 >>slurm.conf
    printf "[staging]\nmax_rate = \"10MB/s\"\n" >>bbd.toml'
  submit --nodelist=n2 --bb-capacity=256MiB --bb-stage-out=file,saved <<<'head -c 100M /dev/urandom >"$BB_JOB/file"'
  eventually buffer_shows '.state == "draining"'
  in_sandbox --root -- scontrol update nodename=n2 state=power_down
  eventually node_shows n2 'POWER(ING|ED)_DOWN'
  expect_equal "$(stat -c %s saved)" $((100 << 20))
  bb-sandbox kill-node "$SANDBOX" n2
  switch_on n2
  eventually queue_is_empty
}

node_shows() { as_user scontrol show node "$1" | grep -E "$2"; }
# By hand: after power_up, Slurm waits for a new boot time, and the sandbox's nodes have the machine's.
switch_on() {
  eventually node_shows "$1" POWERED_DOWN
  revive_node "$1"
}

test_a_node_that_is_switched_off_to_save_power_counts_as_lost() {
  new_site --edit 'printf "%s\n" {Suspend,Resume}Program=/bin/true SuspendTime=3600 SuspendTimeout=1 >>slurm.conf
    sed -i "/^cgroup_root/a hold_until_drained = false" bbd.toml
    printf "[staging]\nmax_rate = \"10MB/s\"\n" >>bbd.toml'
  head -c 60M /dev/urandom >original
  submit --nodes=3 <<'END'
#BB buffer capacity=512MiB protection=mirror
#BB stage_out source=$BB_JOB/file destination=saved
srun --nodes=1 --nodelist=n2 dd if=original of="$BB_JOB/file" bs=1M conv=fsync status=none
END
  eventually buffer_shows '.state == "draining"'
  eventually prints_nothing as_user squeue -h -t running,completing
  in_sandbox --root -- scontrol update nodename=n2 state=power_down
  bb-sandbox kill-node "$SANDBOX" n2
  eventually queue_is_empty
  expect cmp original saved
  expect_not grep DOWN+ <(as_user scontrol show node n2 | grep -o ' State=[A-Z]*+')
  switch_on n2
  eventually has_no_buffers
}

# As with nss_slurm.
test_a_node_that_knows_no_users_takes_them_from_the_job() {
  new_site --edit 'echo "project:x:42100:bbuser" >>group'
  install -d -m 770 -g 42100 project
  as_root_on n1 bash -ec 'for file in passwd group; do
      grep -v bbuser "/etc/$file" >"/run/$file" && mount --bind "/run/$file" "/etc/$file"
    done; ! id bbuser'
  submit --nodelist=n1 --bb-capacity=8MiB --bb-stage-out=file,project/saved --bb-stage-out=absent,nowhere <<<'echo ran >"$BB_JOB/file"'
  finish COMPLETED
  eventually queue_is_empty
  expect_equal "$(<project/saved)" ran
  expect_text "$(job_output)" "absent' does not exist"
}

test_notices_are_written_with_the_rights_of_the_jobs_owner() {
  new_site --setup plugin
  touch roots
  submit --bb-capacity=8MiB --bb-stage-out=absent,saved <<<'ln -sf roots "$SLURM_JOB_ID.out"'
  finish COMPLETED
  expect_not test -s roots
  expect grep -q "cannot write to the job's output yet.*Permission denied" "$SANDBOX/log/coordinator.log"
  hand_over
  eventually grep "does not exist" roots
}

run_test "$1"

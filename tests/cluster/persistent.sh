#!/bin/bash
# Persistent buffers on the nodes that run the jobs. tier.sh has them on nodes of their own.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

destroy() {
  eventually as_user bbctl persistent destroy "$1"
  expect_equal "$(as_user bbctl persistent list)" "no persistent buffers"
}

test_datawarp_scripts_make_fill_read_and_destroy_a_persistent_buffer() {
  mkdir -p in/small && head -c 40M /dev/urandom >in/large && seq 500 | split -l 1 - in/small/ && hand_over
  submit <<<$'#BB create_persistent name=db capacity=128MiB access=striped type=scratch\ntrue'
  finish COMPLETED
  submit --nodes=2 <<'END'
#DW persistentdw name=db
#DW stage_in source=in destination=$DW_PERSISTENT_STRIPED_db/in type=directory
cd "$DW_PERSISTENT_STRIPED_db" && srun bash -c 'mkdir $SLURM_PROCID && flock log echo $SLURM_PROCID >>log' && mv 1 0/
END
  finish COMPLETED
  expect_equal "$(job_output)" ""

  kill_daemon bbd --node n1
  kill_daemon 'bbd --coordinator'
  as_root_on n2 bash -c 'kill -KILL "$(pgrep --ns $$ --nslist pid bb-worker)"'
  eventually as_user bbctl persistent list
  submit --nodes=3 <<'END'
#BB persistentdw name=db mode=ro
#BB stage_out source=$BB_PERSISTENT_db destination=out
srun bash -c 'diff -r in $BB_PERSISTENT_db/in && touch $BB_PERSISTENT_db/new 2>&1 | grep -q Read-only'
END
  finish COMPLETED
  eventually buffer_shows '.state == "drained"'
  expect diff -r in out/in
  expect_equal "$(sort out/log | xargs) $(ls out/0)" "0 1 1"

  submit <<<$'#BB destroy_persistent name=db\ntrue'
  finish COMPLETED
  submit <<<$'#BB persistentdw name=db\ntouch ran'
  finish FAILED
  expect_text "$(job_output)" "line 2: no persistent buffer 'db' is yours"
  eventually is_cleaned n1
}

is_staging() { [[ $(as_user squeue -h -j "$JOB" -o %r) == BurstBufferStageIn ]]; }

test_one_job_writes_or_many_read_and_the_others_stay_pending() {
  expect as_user bbctl persistent create db --capacity 64MiB
  attach() { submit --nodelist="$1" <<<"#BB persistentdw name=db mode=$2"$'\n'"touch $1; until [[ -e $1.go ]]; do sleep 0.1; done; $3"; }
  attach n1 ro true
  attach n2 ro true
  eventually test -e n1 -a -e n2
  attach n3 rw 'echo new >$BB_PERSISTENT_db/file'
  local writer=$JOB
  eventually is_staging
  expect_exit 1 as_user bbctl persistent destroy db
  expect_text "$SAID" "is in use by job"

  touch n1.go n2.go
  eventually test -e n3
  attach n4 ro 'cat $BB_PERSISTENT_db/file; stat -c %U:%G $BB_PERSISTENT_db'
  eventually is_staging
  expect_equal "$(as_user bbctl persistent list --json | jq -c '.persistent[0].jobs')" "[$writer]"
  touch n3.go n4.go
  finish COMPLETED
  expect_equal "$(job_output | xargs)" "new bbuser:bbuser"
  destroy db
}

test_a_requeued_job_keeps_the_persistent_buffer_that_it_has_made() {
  submit --requeue <<'END'
#BB destroy_persistent name=db
#BB create_persistent name=db capacity=16MiB
#BB persistentdw name=db
echo "run ${SLURM_RESTART_COUNT:-0}" >>"$BB_PERSISTENT_db/log" && cp "$BB_PERSISTENT_db/log" .
[[ ${SLURM_RESTART_COUNT:-} ]] || sleep 100
END
  eventually test -e log
  as_user scontrol requeue "$JOB"
  restart_soon
  finish COMPLETED
  expect_equal "$(xargs <log)" "run 0 run 1"
  destroy db
}

test_a_job_keeps_its_persistent_buffer_when_its_worker_is_killed() {
  hold_buffer "buffer capacity=16MiB" "create_persistent name=db capacity=64MiB" "persistentdw name=db"
  local top=${BUFFER%/job}/volume-0
  on n2 "echo kept >$top/file && setsid -f flock $top/file bash -c 'until [[ -e $PWD/unlock ]]; do sleep 0.1; done' </dev/null &>/dev/null"
  eventually on n3 "! flock -n $top/file true"
  restart_worker_on n2
  eventually on n3 "flock -n $top/file true"
  eventually on n2 "echo more >>$top/file"
  expect_equal "$(on n4 "xargs <$top/file")" "kept more"
  touch unlock
  release_buffer
  destroy db
}

run_test "$1"

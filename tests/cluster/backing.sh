#!/bin/bash
# Backing storage whose clients cache, report errors late, stall, refuse chmod or have no locks.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

# On a node, whose client has seen what came before.
expect_intact() {
  expect_exit 0 in_sandbox --node n2 -- bbctl verify saved --json
  expect_equal "$(jq '.checkpoints[].version' <<<"$SAID" | xargs)" "$1"
}

# direct_actor SRUN-OPTION STEP...: runs it on the nodes, with no buffer.
direct_actor() {
  [[ -e actor ]] || cp "$CISTERN_PROGRAMS/actor" .
  as_user env CISTERN_CKPT_DIR=saved srun "$1" ./actor "${@:2}"
}

test_quick_drains_from_four_caching_nodes_are_all_whole() {
  submit_actor --nodes=4 <<<'srun ./actor open=keep=3 save=1 drained save=2 drained save=3 drained close'
  finish COMPLETED
  expect_intact "3 2 1"
  # The nodes remember version 3 as the directory that this one displaces.
  submit_actor --nodes=4 <<<'srun ./actor elements=700000 open=fresh=yes save=3 drained save=4 close'
  finish COMPLETED
  expect_intact "4 3"
  expect_exit 0 direct_actor -N4 elements=700000 open restore save=5 close
  expect_equal "$SAID" "restored 4"
  expect_equal "$(LC_ALL=C ls -A saved/actor)" $'3.displaced-1\n4\n5\nlatest'
}

test_a_job_stages_in_and_out_what_has_just_replaced_the_files_that_its_nodes_remember() {
  local round
  for round in 1 2; do
    mkdir new && head -c 70M /dev/urandom >new/large && echo "$round" >new/small && hand_over
    [[ $round == 1 ]] || { mv in in.old && mv out out.old; }
    mv new in
    submit --nodes=4 <<'END'
#BB buffer capacity=128MiB
#BB stage_in source=in destination=$BB_JOB
#BB stage_out source=$BB_JOB destination=out
srun stat in/{large,small} out/{large,small} &>/dev/null || true
END
    finish COMPLETED
    expect diff -r in out
  done
  expect diff -r in.old out.old
}

test_a_write_that_fails_only_at_close_commits_nothing_and_retires_nothing() {
  expect_exit 0 direct_actor -N4 open=keep=1 save=1 close
  fault close '*/rank00002.h5'
  expect_exit 0 direct_actor -N4 open=keep=1 restore save=2 close
  expect_text "$SAID" "Disk quota exceeded"
  expect_intact 1

  fault close '*/.cistern-*'
  submit_actor --nodes=4 <<<'srun ./actor open=keep=1 restore save=2 close'
  finish COMPLETED
  expect_text "$(job_output)" "Disk quota exceeded"
  expect_intact 1
  fault none
  expect_exit 0 as_user bbctl retry "$JOB"
  expect_intact 2
}

test_a_job_goes_on_while_its_drain_hangs_in_close() {
  fault stall '*/.cistern-*'
  submit_actor --nodes=4 <<'END'
srun ./actor open save=1 pause=stalled save=2 protected close
srun sh -c 'hostname >"$BB_JOB/$(hostname)"' && cat "$BB_JOB"/n? | xargs >seen
END
  eventually test -e "$SANDBOX/run/faults/stall.reached"
  touch stalled.go
  eventually grep -qx "${NODES[*]}" seen
  expect_not test -e saved/actor/latest
  fault none
  finish COMPLETED
  expect_intact "2 1"
}

test_two_jobs_are_kept_apart_where_locks_are_refused_or_local_to_a_node() {
  local kind
  for kind in no-locks local-locks; do
    fault $kind
    submit_actor --nodelist=n1 <<<"srun ./actor open=fresh=yes save=1 drained pause=$kind close"
    eventually test -e $kind.reached
    expect_exit 1 direct_actor -wn2 open
    expect_text "$SAID" "is in use by job $JOB"
    expect test -e saved/actor/.claim
    touch $kind.go
    finish COMPLETED
    expect_exit 0 direct_actor -wn2 open restore close
    expect_equal "$SAID" "restored 1"
    fault none
  done
  expect_equal "$(LC_ALL=C ls -A saved/actor)" $'1\n1.displaced-1\nlatest'
}

test_storage_that_refuses_chmod_gets_the_data_and_the_job_a_warning() {
  fault chmod
  cp "$CISTERN_PROGRAMS/actor" .
  submit --nodes=2 <<'END'
#BB buffer capacity=64MiB
#BB stage_out source=$BB_JOB destination=out
#BB checkpoint destination=saved
mkdir -m 700 "$BB_JOB/private" && echo result >"$BB_JOB/private/file" && srun ./actor open save=1 close
END
  finish COMPLETED
  expect_exit 0 as_user bbctl wait "$JOB"
  expect_text "$(job_output)" "refuses to set permissions"
  expect_equal "$(<out/private/file) $(stat -c %a out/private)" "result 700"
  expect_intact 1
}

test_checkpoints_have_the_permissions_that_the_job_would_have_given_them() {
  cp "$CISTERN_PROGRAMS/actor" .
  mkdir acl plain && hand_over && setfacl --default --modify u:42002:rwX,o::- acl
  submit --nodes=2 --bb-capacity=64MiB <<'END'
umask 077
for place in acl plain; do
  srun ./actor open=destination=$place/drained save=1 close
  srun env -u BB_ROOT ./actor open=destination=$place/direct save=1 close
  mkdir -p $place/itself/actor/1 && touch $place/itself/actor/1/{rank00001.h5,manifest.json}
done
END
  finish COMPLETED
  rights_in() { (cd "$1" && getfacl . actor actor/1 actor/1/{rank00001.h5,manifest.json}); }
  local place
  for place in {acl,plain}/{drained,direct}; do
    expect diff <(rights_in "${place%/*}/itself") <(rights_in "$place")
  done
}

test_the_main_job_loses_a_node_and_is_requeued_to_the_result_of_an_undisturbed_run() {
  prepare_heat "514 640 100"
  sed -i 's/keep=2/keep=5/' heat.sbatch
  submit_file --job-name=whole heat.sbatch
  finish COMPLETED

  # Its first run stops after the fifth checkpoint, and is still on its nodes when one is lost.
  sed -i 's/^srun .*/((SLURM_RESTART_COUNT)) || { & 500; touch stopped; sleep 600; }\n&/' heat.sbatch
  submit_file --job-name=disturbed --requeue heat.sbatch
  eventually test -e stopped
  eventually buffer_shows '.checkpoints[0].committed == 500'
  lose_node n1 --wipe
  eventually buffer_shows '.state == "drained"'
  revive_node n1
  restart_soon
  finish COMPLETED
  expect_text "$(job_output)" "earlier run (restart 0): node n1 was lost"
  expect_text "$(job_output)" "resumed at step 500"
  expect cmp results/{whole,disturbed}/plate
  expect_exit 0 as_user bbctl wait "$JOB"
  expect_exit 0 in_sandbox --node n2 -- bbctl verify checkpoints/disturbed --json
  expect_equal "$(jq '.checkpoints[:2][].version' <<<"$SAID" | xargs)" "600 500"
}

run_test "$1"

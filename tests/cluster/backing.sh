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

run_test "$1"

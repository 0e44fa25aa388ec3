#!/bin/bash
# What earlier releases stored opens whole. store-release.sh makes the fixtures, which never change.
# shellcheck source=tests/cluster/released/lib.sh disable=SC2016
source "$(dirname "$0")/released/lib.sh"

describe() { (cd "$1" && find . -path ./striped -o -mindepth 1 -printf '%p %y %m %n %l %T@\n' | sort); }

# expect_tree DIRECTORY SEED
expect_tree() {
  [[ -e expected/$2 ]] || as_user ./tree.sh "expected/$2" "$2"
  expect diff -r --exclude=striped "expected/$2" "$1"
  expect_equal "$(describe "$1")" "$(describe "expected/$2")"
}

expect_checkpoints() {
  expect_exit 0 on_two_ranks ./actor elements=1000 open=destination=checkpoints/arrays odd-bytes restore
  expect_equal "$SAID" "restored 7"
  expect_exit 0 on_two_ranks ./actor open=destination=checkpoints/files restore-files
  expect_equal "$(uniq <<<"$SAID")" "restored the file of 5"
  expect_exit 0 on_two_ranks ./scr_actor init in=checkpoints/scr/files restart finalize
  expect_equal "$SAID" "restarted from c1"
  expect_exit 0 on_two_ranks ./veloc_actor init=veloc.cfg restart restart-file finalize
  expect_equal "$(xargs <<<"$SAID")" "memory 1 files 2"
  expect_exit 0 tensors load
}

expect_held_data() {
  local task
  JOB=9002
  eventually buffer_shows '.state == "held"'
  expect_exit 0 as_user bbctl retry "$JOB" --destination rescue
  local -a rescued=(rescue/var/tmp/cistern-fixture/pfs/*)
  for task in 0 1 2 3; do
    expect_tree "${rescued[0]}/blocked/files/$task" $task
    expect cmp "${rescued[0]}/blocked/files/$task/striped" <(yes $task | head -c 1M)
  done
  expect diff -r "${rescued[0]}"/blocked/{files,transfer}
  expect_equal "$(<"${rescued[0]}/blocked/files/input/file")" input
  expect_exit 0 on_two_ranks ./actor elements=1000 open="destination=${rescued[0]}/undrained" restore
  expect_equal "$SAID" "restored 9"
  expect_exit 0 as_user bbctl report "$JOB"

  expect_exit 0 as_user bbctl retry run/cistern-* --destination rescue
  expect_tree "${rescued[0]}/blocked/run/0" 0
}

# With a node lost, so that the replicas are read too.
expect_persistent_buffer() {
  expect_text "$(as_user bbctl dataset list)" input
  lose_node n2 --wipe
  submit --nodelist=n1 <<'END'
#BB persistentdw name=db
cp -a $BB_PERSISTENT_db/. db && echo more >$BB_PERSISTENT_db/1/sub/more
END
  finish COMPLETED
  expect_tree db/0 0
  expect_tree db/1 1
  expect_equal "$(getfattr --only-values -n user.seed db/1/large)" 1
  eventually as_user bbctl persistent destroy db
  revive_node n2
}

opens_whole() {
  stored_site "tar --extract --numeric-owner --directory=.. --file=$STORED/$1.tar.xz"
  mv "$SANDBOX"/stored/* .
  expect_checkpoints
  expect_held_data
  expect_persistent_buffer
}

test_all_that_release_34fb463_stored_opens_whole() { opens_whole 34fb463; }

run_test "$1"

#!/bin/bash
# Persistent buffers on nodes that run no jobs. Each test has a sandbox of its own.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly TIER='sed -i "s/^nodes = .*/nodes = [\"n2\", \"n3\", \"n4\"]/" bbd.toml'
persistent() { as_user bbctl persistent list --json | jq -c ".persistent | $1"; }
in_buffer() { submit --nodelist=n1 <<<"#BB persistentdw name=db mode=$1"$'\n''cd $BB_PERSISTENT_db'$'\n'"$2"; }

test_a_protected_persistent_buffer_outlives_a_reboot_and_a_lost_node() {
  new_site --edit "$TIER"
  head -c 60M /dev/urandom >large && hand_over
  expect as_user bbctl persistent create db --capacity 192MiB --protection mirror
  in_buffer rw "mkdir a && cp $PWD/large a/"
  finish COMPLETED
  eventually has_no_buffers
  expect_equal "$(find "$SANDBOX/state/n1/persistent" -mindepth 1)" ""

  bb-sandbox kill-node "$SANDBOX" n3
  bb-sandbox start-node "$SANDBOX" n3
  in_buffer ro "cmp $PWD/large a/large"
  finish COMPLETED
  lose_node n2 --wipe
  in_buffer rw "cmp $PWD/large a/large && echo more >a/more"
  finish COMPLETED
  expect_equal "$(persistent '.[0].nodes')" '["n3","n4"]'
  expect_text "$(as_user bbctl persistent list)" "node n2 was lost"
  eventually as_user bbctl persistent destroy db
  revive_node n2
  eventually node_is_back n3
}

test_a_job_goes_on_writing_to_a_protected_persistent_buffer_that_loses_a_node() {
  new_site --edit "$TIER"
  head -c 3M /dev/urandom >large && hand_over
  expect as_user bbctl persistent create db --capacity 192MiB --protection mirror
  # A job's bytes go to one of the buffer's nodes first, and that is the one to lose.
  in_buffer rw "set -e; cp $PWD/large before && sync before && touch $PWD/written
    until [[ -e $PWD/lost ]]; do sleep 0.1; done
    cp $PWD/large after && sync after && cmp before after"
  eventually test -e written
  local victim
  victim=$(cd "$SANDBOX/state" && find n?/persistent -name 'segment-*' | cut -d / -f 1)
  bb-sandbox kill-node "$SANDBOX" "$victim" --wipe
  touch lost
  mark_down "$victim"
  finish COMPLETED
  in_buffer ro "cmp $PWD/large after"
  finish COMPLETED
  eventually as_user bbctl persistent destroy db
  revive_node "$victim"
}

warns() { [[ $(persistent '.[0].warnings') == *"node n3"* ]]; }

test_a_device_that_comes_late_is_waited_for() {
  new_site --edit "$TIER"
  head -c 20M /dev/urandom >large && hand_over
  expect as_user bbctl persistent create db --capacity 24MiB
  in_buffer rw "cp $PWD/large ."
  finish COMPLETED
  local device=$SANDBOX/state/n3/persistent
  bb-sandbox kill-node "$SANDBOX" n3
  mv "$device" away
  bb-sandbox start-node "$SANDBOX" n3
  eventually warns
  in_buffer ro "cmp $PWD/large large"
  eventually buffer_shows '.state == "staging-in"'
  rm -r "$device" && mv away "$device"
  finish COMPLETED
  expect_equal "$(persistent '.[0] | [.nodes, .warnings]')" '[["n2","n3","n4"],[]]'
  eventually as_user bbctl persistent destroy db
  eventually node_is_back n3
}

has() { [[ $(persistent 'map(.name)') == "$1" ]]; }

test_a_persistent_buffer_has_an_owner_a_group_a_quota_and_an_end() {
  new_site --edit "$TIER; printf 'quota_per_user = \"100MiB\"\nexpiry_seconds = 8\n' >>bbd.toml
    echo team:x:42100:bbuser,bbother >>group"
  expect as_user bbctl persistent create own --capacity 30MiB
  expect as_user bbctl persistent create db --capacity 30MiB --group team
  expect_exit 1 as_user bbctl persistent create more --capacity 50MiB
  expect_text "$SAID" "can have 100 MiB here, and yours have 60 MiB"
  expect_exit 1 as_user bbctl persistent create db --capacity 20MiB
  expect_exit 1 as_user bbctl persistent create theirs --capacity 20MiB --group bbother
  expect_exit 1 as_user bbctl persistent create roots --capacity 20MiB --group root
  expect_text "$SAID" "no group of yours"

  other() { in_sandbox --user bbother -- env --chdir=/tmp "$@"; }
  expect_exit 1 other bbctl persistent destroy db
  expect_equal "$(other bbctl persistent list --json | jq -c '[.persistent[].name]')" '["db"]'
  expect_exit 1 other srun --bb='persistentdw name=own owner=bbuser' true
  expect_text "$SAID" "no persistent buffer 'own' is that user's and open to you"
  expect_exit 1 other srun --bb='persistentdw name=db' true
  expect_text "$SAID" "another's needs owner="
  expect other srun --bb='persistentdw name=db owner=bbuser' bash -c 'echo theirs >$BB_PERSISTENT_db/file'

  in_buffer rw 'mkdir -m 700 private && echo secret | tee private/file >secret && chmod 600 secret'
  finish COMPLETED
  expect_exit 0 other srun --bb='persistentdw name=db owner=bbuser mode=ro' bash -c 'grep -r . $BB_PERSISTENT_db -h'
  expect_equal "$(tail -1 <<<"$SAID") $(grep -c secret <<<"$SAID")" "theirs 0"

  in_buffer rw "stat -c %U:%G file; until [[ -e $PWD/release ]]; do sleep 0.1; done"
  eventually has '["db"]'
  touch release
  finish COMPLETED
  expect_equal "$(job_output)" bbother:team
  eventually has '[]'
  eventually is_cleaned n3
}

run_test "$1"

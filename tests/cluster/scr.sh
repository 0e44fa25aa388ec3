#!/bin/bash
# A program that was written for SCR, on libscr.
# shellcheck source=tests/cluster/compat/lib.sh disable=SC2016
readonly LAYER=scr
source "$(dirname "$0")/compat/lib.sh"

readonly VERSIONS=.scr/cistern/checkpoints

test_a_program_builds_against_the_installed_library_which_shadows_nothing() {
  expect_it_builds_as_installed libscr scr::scr init checkpoint=c1 finalize
  expect_marked c1/rank1 c1 1
}

keeps_the_contract() {
  act 0 contract finalize
  expect_files '*/*' "plain/rank0 plain/rank1 unnamed/rank0 unnamed/rank1"
  expect_once "ignores these settings: CKPT, SCR_CACHE_BASE"
  expect_once "SCR_Complete_output: rank 1: '$WORK/outside' must lie under SCR_PREFIX"
}
test_every_call_keeps_its_contract() { with_and_without_a_buffer keeps_the_contract; }

test_files_reach_their_names_though_every_rank_is_killed_at_once() {
  submit_with_buffer --nodes=4 <<<'srun ./actor init checkpoint=c1 output=o2 output=o3 checkpoint=c4 die'
  finish FAILED
  for name in c1 o2 o3 c4; do expect_marked $name/rank3 $name 3; done
  expect test c4/rank3 -ef $VERSIONS/latest/prefix/c4/rank3
  expect_exit 0 bbctl verify .scr/cistern
  submit_with_buffer --nodes=4 <<<'srun ./actor init restart finalize'
  finish COMPLETED
  expect_equal "$(job_output)" "restarted from c4"

  act 137 init restart checkpoint=c5 die
  expect_text "$SAID" "passing over 'c4': 4 ranks wrote it, and there are 2 now"
  expect_marked c5/rank1 c5 1
}

test_a_publication_that_is_killed_at_any_step_is_finished_by_the_next_run() {
  have_actor
  cp "$CISTERN_PROGRAMS/../lib/killer.so" .
  local -a alone=(env SCR_PREFIX=saved SCR_PREFIX_SIZE=1 OMPI_MCA_ess_singleton_isolated=1)
  local step
  for ((step = 1; ; step++)); do
    rm -rf saved killed
    expect_exit 0 as_user "${alone[@]}" ./actor init in=saved/same checkpoint=old finalize
    as_user "${alone[@]}" LD_PRELOAD="$PWD/killer.so" KILL_AT=$step KILL_NOTE="$PWD/killed" \
      ./actor init in=saved/same checkpoint=new finalize &>run.out && break
    expect test "$(wc -l <saved/same/rank0)" = 1000
    expect_exit 0 as_user "${alone[@]}" ./actor init in=saved/same restart finalize
    expect_marked saved/same/rank0 "${SAID#restarted from }" 0
    expect_equal "$(ls -A saved/same)" rank0
  done
  expect test "$step" -gt 6
}

falls_back() {
  act 0 init checkpoint=c1 both=c2 checkpoint=c3 checkpoint=c4 checkpoint=c5 finalize
  rm -r c1 c2
  flip_a_bit c5/rank1
  echo rewritten >c4/rank0
  act 0 init restart=c3 finalize
  expect_text "$SAID" "c5/rank1' fails its checksum"
  expect_text "$SAID" "c4/rank0' has 10 bytes"
  expect_text "$SAID" "restarted from c2"
}
test_a_restart_passes_over_what_is_flipped_rewritten_or_refused_and_needs_no_published_name() {
  with_and_without_a_buffer falls_back
}

retires() {
  act 0 config=SCR_PREFIX_SIZE=2 init checkpoint=c1 output=o2 both=b3 checkpoint=c4 checkpoint=c5 finalize
  expect_files '?[0-9]' "b3 c4 c5 o2"
  echo mine | tee c4/notes c4/rank0 >c5/new
  mv c5/new c5/rank1
  act 0 config=SCR_PREFIX_SIZE=2 init checkpoint=c6 checkpoint=c7 finalize
  expect_files 'c[45]/* ?[0-367]' "c4/notes c4/rank0 c5/rank1 b3 c6 c7 o2"
  expect_equal "$(cat c[45]/* | xargs)" "mine mine mine"
}
test_retention_removes_only_the_checkpoints_files_that_are_as_published() { with_and_without_a_buffer retires; }

reuses_names() {
  act 0 init checkpoint=kept in=same checkpoint=c2 checkpoint=c3 checkpoint=c4 checkpoint=c5 finalize
  expect_marked same/rank1 c5 1
  expect_equal "$(cd $VERSIONS && echo *)" "1 4 5 latest"
  act 0 config=SCR_FLUSH=10 init in=same restart=c5 checkpoint=c6 both=b7 finalize
  expect_text "$SAID" "restarted from c4"
  expect_marked same/rank1 b7 1
}
test_a_name_that_is_used_again_holds_the_newest_file_and_costs_no_more_room() {
  with_and_without_a_buffer reuses_names
}

# The second checkpoint is due, and may still be draining. The third drains only if it is waited for.
test_an_output_waits_for_the_drain_of_any_earlier_checkpoint_with_the_same_names() {
  WITH=(SCR_FLUSH=2 "${BUFFERED[@]}")
  act 0 init in=b checkpoint=c1 in=a checkpoint=c2 in=b checkpoint=c3 in=a output=o4 \
    "sh=test -e $VERSIONS/3" finalize
  expect_marked a/rank1 o4 1
}

manages() {
  act 0 init checkpoint=c1 checkpoint=c2 output=o3 checkpoint=c4 checkpoint=c5 delete=c5 drop=c4 delete=o3 \
    restart current=c1 finalize
  expect_equal "$SAID" "restarted from c2"
  expect_files '?[0-9]' "c1 c2 c4"
  expect_equal "$(readlink $VERSIONS/latest)" 2
  act 0 init restart checkpoint=c6 restart finalize
  expect_equal "$(xargs <<<"$SAID")" "restarted from c1 restarted from c6"
  act 0 config=SCR_CURRENT=c2 init restart finalize config=SCR_FETCH=0 config=SCR_CURRENT= init restart finalize
  expect_equal "$(xargs <<<"$SAID")" "restarted from c2 nothing to restart from"
  act 0 config=SCR_PREFIX_PURGE=1 init restart finalize
  expect_files '?[0-9]' c4
}
test_datasets_are_chosen_dropped_deleted_and_purged() { with_and_without_a_buffer manages; }

test_the_flush_interval_skips_checkpoints_and_never_an_output() {
  WITH=(SCR_CACHE_BYPASS=0 SCR_FLUSH=3 "${BUFFERED[@]}")
  act 0 init checkpoint=c1 output=o1 checkpoint=c2 output=o2 output=o3 checkpoint=c3 \
    "sh=until test -e c3/rank1; do sleep 0.1; done" checkpoint=c4 checkpoint=c5 output=o4 finalize
  expect_files '?[0-9]' "c3 c5 o1 o2 o3 o4"
}

test_the_environment_overrides_the_file_which_overrides_the_program() {
  mkdir real && ln -s real prefix && hand_over
  printf '%s\n' '# Of the user.' 'SCR_CHECKPOINT_INTERVAL = $EVERY # calls' 'SCR_DEBUG=1' 'SCR_COPY_TYPE=FILE' \
    'CKPT=0 TYPE=PARTNER' >real/.scrconf
  WITH=(EVERY=2 SCR_SET_SIZE=4 "${BUFFERED[@]}")
  act 0 config=SCR_PREFIX=prefix config=SCR_CHECKPOINT_INTERVAL=4 init need=4 in=prefix/a checkpoint=a \
    in=real/b checkpoint=b finalize
  expect_once "need: 0 1 0 1"
  expect_once "ignores these settings: SCR_DEBUG, SCR_SET_SIZE"
  expect_once "cannot have the redundancy that is set (protection=mirror needs two nodes"
  expect_files 'real/*/rank0' "real/a/rank0 real/b/rank0"
  WITH=(SCR_CONF_FILE=real/.scrconf SCR_CHECKPOINT_INTERVAL=3)
  act 0 init need=4 finalize
  expect_once "need: 0 0 1 0"

  WITH=()
  local setting
  for setting in SCR_FLUSH=often SCR_COPY_TYPE=RAID SCR_CONF_FILE=missing SCR_PREFIX=s3://bucket; do
    act 1 config=$setting init
    expect_text "$(grep SCR_Init: <<<"$SAID")" "'${setting#*=}'"
  done
}

test_a_program_is_told_when_to_checkpoint_and_when_to_halt() {
  act 0 init need=1 halt signal halt need=1 finalize
  expect_equal "$(xargs <<<"$SAID")" "need: 0 halt: 0 halt: 1 need: 1"
  act 0 config=SCR_CHECKPOINT_OVERHEAD=0.0001 init need=1 checkpoint=c1 need=1 finalize \
    config=SCR_CHECKPOINT_SECONDS=1 init "sh=sleep 1" need=1 finalize
  expect_equal "$(xargs <<<"$SAID")" "need: 1 need: 0 need: 1"

  submit_with_buffer --nodes=2 --time=10 <<'END'
set -e
SCR_HALT_SECONDS=60 srun ./actor init halt finalize
SCR_HALT_SECONDS=600 srun ./actor init halt finalize
SCR_HALT_EXIT=1 srun ./actor init halt signal checkpoint=last checkpoint=never
END
  finish COMPLETED
  expect_equal "$(job_output | xargs)" "halt: 0 halt: 1 halt: 0 ckpt: exiting, as SCR_HALT_EXIT asks"
  expect_files '*/rank1' "c1/rank1 last/rank1"
}

test_a_name_that_cannot_be_made_is_reported_and_made_later() {
  touch o1
  act 1 init output=o1 finalize
  expect_text "$(grep SCR_Finalize: <<<"$SAID")" "is not under its own name yet"
  rm o1
  act 0 init finalize
  expect_marked o1/rank1 o1 1
}

test_a_requeued_job_restarts_from_parity_after_the_loss_of_a_node() {
  submit_with_buffer --nodes=3 --exclusive --requeue <<'END'
export SCR_COPY_TYPE=XOR SCR_FLUSH=100
[[ ${SLURM_RESTART_COUNT:-0} == 0 ]] || exec srun ./actor init restart finalize
srun ./actor init checkpoint=c1 checkpoint=c2 restart "sh=touch protected && sleep 600"
END
  eventually test -e protected
  local lost
  lost=$(buffer_status '.nodes[1].name')
  expect_not test -e c2
  lose_node "$lost" --wipe
  restart_soon
  finish COMPLETED
  expect_equal "$(job_output | tail -n 1)" "restarted from c2"
  expect_marked c2/rank1 c2 1
  revive_node "$lost"
}

# kvtree WORD...: a file of SCR's. +N says that N keys follow, each with what lies below it.
kvtree() {
  printf '\x95\x1f\xc3\xf5\0\1\0\1\0\0\0\0\0\0\0\0\0\0\0\0'
  local word
  for word in "$@"; do
    if [[ $word == +* ]]; then printf '\0\0\0%b' "\\0${word#+}"; else printf '%s\0' "$word"; fi
  done
}
native_dataset() { echo "$1 +2 COMPLETE +1 $3 +0 DSET +2 NAME +1 $2 +0 FLAG_CKPT +1 1 +0"; }

test_a_program_restarts_from_what_scr_itself_wrote_and_leaves_it_alone() {
  act 0 init checkpoint=old finalize
  rm -r .scr/*
  # shellcheck disable=SC2046 # They are words.
  kvtree +2 VERSION +1 2 +0 DSET +2 $(native_dataset 7 old 1) $(native_dataset 8 unfinished 0) >.scr/index.scr
  act 0 config=SCR_PREFIX_SIZE=1 init restart checkpoint=c9 checkpoint=c10 finalize
  expect_once "lists datasets that SCR itself wrote"
  expect_once "restarted from old"
  expect_files '*/rank0' "c10/rank0 old/rank0"
  expect_equal "$(readlink $VERSIONS/latest)" 10

  truncate -s 40 .scr/index.scr
  act 1 init
  expect_text "$SAID" "index.scr' is damaged"
}

run_test "$1"

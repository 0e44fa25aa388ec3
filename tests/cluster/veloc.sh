#!/bin/bash
# A program that was written for VELOC, on libveloc-client.
# shellcheck source=tests/cluster/compat/lib.sh disable=SC2016
readonly LAYER=veloc
source "$(dirname "$0")/compat/lib.sh"

configure() { printf '%s\n' "persistent = saved" "$@" >cfg; }
expect_versions() { expect_equal "$(cd "saved/$1.cistern" && echo *)" "$2 latest"; }

test_a_program_builds_against_the_installed_library_which_shadows_nothing() {
  configure
  expect_it_builds_as_installed libveloc-client veloc::client init=cfg save=1 finalize
  expect_versions memory 1
}

keeps_the_contract() {
  configure
  act 0 contract=cfg finalize
  expect_files 'saved/* on[e]' "saved/files.cistern saved/memory.cistern saved/own.cistern saved/some.cistern"
  expect_versions own 1
  expect_versions memory "5 7 9"
  expect_exit 0 bbctl verify saved
}
test_every_call_keeps_its_contract() { with_and_without_a_buffer keeps_the_contract; }

test_checkpoints_are_drained_though_every_rank_is_killed_at_once() {
  configure
  submit_with_buffer --nodes=4 <<<'srun ./actor init=cfg save=1 file=1 save=2 file=2 save=3 die'
  finish FAILED
  expect_versions memory "1 2 3"
  expect_marked 2.3 2 3
  expect test 2.3 -ef saved/files.cistern/2/rank3
  submit_with_buffer --nodes=4 <<<'srun ./actor init=cfg restart restart=2 restart-file finalize'
  finish COMPLETED
  expect_equal "$(job_output | xargs)" "memory 3 memory 2 files 2"

  act 1 init=cfg restart
  expect_text "$SAID" "version 3 was saved by 4 ranks, and there are 2 now"
  act 137 init=cfg file=3 die
  expect_marked 3.1 3 1
}

falls_back() {
  configure
  act 0 init=cfg save=1 save=2 file=1 file=2 wait "sh=test -e 2.1 -a -e saved/memory.cistern/2" finalize
  flip_a_bit saved/memory.cistern/2/rank00001.h5
  flip_a_bit 2.0
  rm 1.?
  act 0 init=cfg restart restart-file save=2 restart finalize
  expect_text "$SAID" "rank00001.h5' fails its checksum"
  expect_equal "$(grep -v warning <<<"$SAID" | xargs)" "memory 1 files 1 memory 2"
  expect_versions memory "1 2"
  flip_a_bit saved/files.cistern/1/rank1
  act 0 init=cfg restart-file finalize
  expect_once "VELOC_Restart_test: no version of 'files' in '$PWD/saved' is intact"
}
test_a_restart_passes_over_a_version_with_a_flipped_bit() { with_and_without_a_buffer falls_back; }

test_settings_come_from_the_file_and_the_environment() {
  configure "; of the user" "scratch = /tmp/scratch" "MAX_VERSIONS: 2 ; or so" "mode = sync" "axl_type = native" "chksum = true"
  WITH=("${BUFFERED[@]}")
  act 0 init=cfg file=1 file=2 file=3 "sh=test -e 3.1" finalize
  expect_equal "$SAID" "ckpt: warning: Cistern's libveloc-client ignores these settings: axl_type, scratch"
  expect_files '?.?' "2.0 2.1 3.0 3.1"
  WITH=(VELOC_MAX_VERSIONS=1)
  act 0 init=cfg file=4 finalize
  expect_files '?.?' "4.0 4.1"

  WITH=()
  act 1 init=missing
  expect_once "the configuration file 'missing'"
  act 1 init= save=1
  expect_once "VELOC's setting persistent is missing"
  configure "max_versions = few"
  act 1 init=cfg
  expect_once "max_versions: 'few' is not a count"
}

test_only_the_versions_whose_time_has_come_are_drained_while_the_job_runs() {
  WITH=("${BUFFERED[@]}")
  configure "persistent_interval = -1"
  act 0 init=cfg save=1 save=2 wait restart finalize "sh=test ! -e saved/memory.cistern/2"
  expect_versions memory 2
  configure "persistent_interval = 1"
  act 0 init=cfg save=3 "sh=sleep 1" save=4 "sh=until test -e saved/memory.cistern/4; do sleep 0.1; done" finalize
  configure "persistent_interval = 3600"
  act 0 init=cfg file=1 file=2 wait "sh=test ! -e 2.0" finalize "sh=test -e 2.0"
  expect_versions files 2
}

test_a_file_on_another_file_system_is_a_copy_that_retention_knows() {
  configure "max_versions = 1"
  act 0 init=cfg 'sh=mkdir /dev/shm/$(basename "$PWD")' "as=/dev/shm/${PWD##*/}/old" file=1 \
    "as=/dev/shm/${PWD##*/}/new" file=2 finalize 'sh=mv /dev/shm/$(basename "$PWD") elsewhere'
  expect_equal "$(cd elsewhere && echo *)" "new.0 new.1"
  expect_marked elsewhere/new.1 2 1
}

test_processes_without_mpi_checkpoint_each_by_itself() {
  submit_with_buffer --nodes=2 <<'END'
export VELOC_PERSISTENT=saved
srun sh -c './actor single=$SLURM_PROCID save=1 save=$((SLURM_PROCID + 2)) file=5 die'
END
  finish FAILED
  expect_versions memory-1 "1 3"
  expect_marked 5.1 5 1
  expect_exit 0 as_user env VELOC_PERSISTENT=saved ./actor single=0 restart restart-file finalize
  expect_equal "$(xargs <<<"$SAID")" "memory 2 files 5"
}

test_a_requeued_job_restarts_after_the_loss_of_a_node() {
  configure "persistent_interval = -1"
  submit_with_buffer --nodes=3 --exclusive --requeue <<'END'
[[ ${SLURM_RESTART_COUNT:-0} == 0 ]] || exec srun ./actor init=cfg restart restart-file finalize
srun ./actor init=cfg save=1 file=2 wait "sh=touch protected && sleep 600"
END
  eventually test -e protected
  local lost
  lost=$(buffer_status '.nodes[1].name')
  expect_files 'saved/*/*' ""
  lose_node "$lost" --wipe
  restart_soon
  finish COMPLETED
  expect_equal "$(job_output | tail -n 2 | xargs)" "memory 1 files 2"
  revive_node "$lost"
}

# native_memory RANK VERSION: the actor's memory, as VELOC itself writes it.
native_memory() {
  perl -e '($rank, $version) = @ARGV; $cells = 300000 + $rank;
    print pack("Q(lQ)2l*", 2, -7, 4, 100 + $rank, 4 * $cells, $version, map { $_ * 31 + $version * 7 + $rank } 0 .. $cells - 1)' \
    "$1" "$2" >"saved/memory-$1-$2.dat"
}

test_a_program_restarts_from_what_veloc_itself_wrote_and_leaves_it_alone() {
  configure "max_versions = 1"
  act 0 init=cfg file=3 finalize
  rm -r saved/*
  local rank version
  for rank in 0 1; do
    ln -s "$PWD/3.$rank" "saved/files-$rank-3.dat"
    for version in 1 2 3; do native_memory $rank $version; done
  done
  rm saved/memory-1-3.dat
  truncate -s -1 saved/memory-1-2.dat
  act 0 init=cfg restart restart-file save=2 file=4 file=5 restart finalize
  expect_once "holds checkpoints of 'memory' that VELOC itself wrote"
  expect_equal "$(grep -v warning <<<"$SAID" | xargs)" "memory 1 files 3 memory 2"
  expect_files '?.0 saved/memory-0*' "3.0 5.0 saved/memory-0-1.dat saved/memory-0-2.dat saved/memory-0-3.dat"
}

test_a_file_of_velocs_own_is_not_offered_once_a_later_version_may_have_replaced_it() {
  configure
  act 0 init=cfg as=state file=3 finalize
  rm -r saved/*
  local rank
  for rank in 0 1; do ln -s "$PWD/state.$rank" "saved/files-$rank-3.dat"; done
  act 0 init=cfg as=state restart-file=3 file=4 restart-file=3 finalize
  expect_equal "$(grep -v warning <<<"$SAID" | xargs)" "files 3 files -1"
  expect_marked state.1 4 1
}

run_test "$1"

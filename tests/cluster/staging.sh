#!/bin/bash
# Stage-in and stage-out.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

describe_tree() { (cd "$1" && find . -mindepth 1 \( -type l -printf '%p %l %T@\n' -o -printf '%p %m %n %u %T@\n' \) | sort); }

test_a_tree_goes_in_and_out_on_all_workers_with_its_modes_and_times() {
  mkdir -p "in/sub dir/deep" in/empty in/closed
  head -c 140M /dev/urandom >in/large
  local i
  for i in {1..200}; do echo "$i" >"in/sub dir/deep/$i"; done
  touch in/nothing $'in/odd\n$(name) é%j' in/closed/file
  ln -s "sub dir/deep/7" in/link
  ln in/large in/closed/large && ln "in/sub dir/deep/8" in/eight
  truncate -s 500M in/sparse && echo end >>in/sparse
  mkdir in/many && seq 5000 | (cd in/many && xargs touch)
  chmod 750 in/large && chmod 555 in/closed && hand_over

  submit --nodes=4 <<'END'
#DW jobdw capacity=400MiB access_mode=striped type=scratch
#DW stage_in source=in/ destination=${DW_JOB_STRIPED}copy type=directory
#BB stage_in source="in/sub dir/deep/7" destination=$BB_JOB/single/
#BB stage_out source=$BB_JOB/copy destination=results/%j
#BB stage_out source=$BB_JOB/single/7 destination=results/seven type=file
srun diff -r --exclude=sparse --exclude=many in "$BB_JOB/copy"
END
  finish COMPLETED
  expect diff -r in "results/$JOB"
  expect_equal "$(describe_tree "results/$JOB")" "$(describe_tree in)"
  expect_equal "$(<results/seven)" 7
  expect test "$(stat -c %b "results/$JOB/sparse")" -lt 100
  expect buffer_shows 'all(.nodes[]; .staged_in_bytes > 1048576 and .drained_bytes > 1048576)'
  expect buffer_shows '.staged_in_files == 5206 and .drained_files == 5206'
}

test_patterns_choose_files_and_what_is_in_the_way_is_backed_up() {
  mkdir results && echo old >results/a.h5 && hand_over
  submit <<'END'
#BB buffer capacity=8MiB
#BB stage_out source=$BB_JOB destination=results include=*.h5,logs/ exclude=tmp* existing=backup
cd "$BB_JOB" && mkdir logs tmp other && touch logs/1 tmp/b.h5 other/c && echo new >a.h5
END
  finish COMPLETED
  expect_equal "$(cd results && find . -mindepth 1 | LC_ALL=C sort | xargs)" "./a.h5 ./a.h5.~1~ ./logs ./logs/1"
  expect_equal "$(cat results/a.h5* | xargs)" "new old"
}

test_a_cancelled_job_still_stages_out() {
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=saved' \
    'stage_out source=$BB_JOB/absent destination=saved'
  on n3 'echo partial >result'
  as_user scancel "$JOB"
  finish CANCELLED
  expect_equal "$(ls -A saved) $(<saved/result)" "result partial"
  expect_text "$(job_output)" "warning: line 4: stage_out: the source '\$BB_JOB/absent' does not exist"
}

test_a_failed_stage_out_keeps_the_data_until_a_retry() {
  head -c 40M /dev/urandom >original
  mkdir results # Root's, and the worker has only the user's rights.
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n2 "cp $PWD/original precious"
  release_buffer
  expect_text "$(job_output)" "error: line 3: stage_out: copying '\$BB_JOB/precious'"
  expect_text "$(job_output)" "Permission denied"
  expect_text "$(job_output)" "bbctl retry $JOB"
  expect_equal "$(buffer_status .state) $(ls -A results)" "held "
  expect_all_nodes_idle

  expect_exit 1 as_user bbctl wait "$JOB"
  expect_exit 1 as_user bbctl retry "$JOB"
  expect_exit 1 in_sandbox --user bbother -- bbctl discard "$JOB"
  hand_over
  expect_exit 0 as_user bbctl retry "$JOB"
  expect cmp original results/precious
}

test_stage_in_never_reads_what_a_failed_drain_has_yet_to_replace() {
  mkdir results && echo stale >results/file
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n2 'echo fresh >file'
  release_buffer
  local earlier=$JOB
  submit <<'END'
#BB buffer capacity=8MiB
#BB stage_in source=results/file destination=$BB_JOB
cat "$BB_JOB/file"
END
  finish FAILED
  expect_text "$(job_output)" "the drain of job $earlier to the same place failed"
  hand_over
  as_user bbctl retry "$earlier"
  submit_file job.sh
  finish COMPLETED
  expect_equal "$(job_output)" fresh
}

test_the_notice_of_a_drain_reaches_an_output_file_of_any_pattern() {
  submit --nodelist=n2 --job-name=run --output=%x-%N-%6j.out <<'END'
#BB buffer capacity=8MiB
#BB stage_out source=$BB_JOB/absent destination=saved
END
  finish COMPLETED
  expect_text "$(<"run-n2-$(printf %06d "$JOB").out")" "does not exist"
}

test_held_data_can_go_elsewhere_or_be_discarded() {
  touch blocked
  local way
  for way in elsewhere discard; do
    hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB/result destination=blocked/result'
    on n4 'echo kept >result'
    release_buffer
    expect_equal "$(buffer_status .state)" held
    if [[ $way == elsewhere ]]; then
      expect_exit 0 as_user bbctl retry "$JOB" --destination rescue
      expect_equal "$(<"rescue$PWD/blocked/result")" kept
    else
      expect_exit 0 as_user bbctl discard "$JOB"
    fi
  done
}

run_test "$1"

#!/bin/bash
# A job that follows another sees all of its output. It runs with the Lua adapters and without.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

# write_script NAME <ALL-BUT-ITS-FIRST-LINE
write_script() { { echo '#!/bin/bash' && cat; } >"$1"; }

# A job on n1 that writes "fresh" to $1/file when it is released.
write_writer() {
  write_script writer.sh <<END
#SBATCH --nodelist=n1 --output=%j.out --parsable
#BB buffer capacity=8MiB
#BB stage_out source=\$BB_JOB destination=$1
echo fresh >"\$BB_JOB/file"; echo "\$SLURM_JOB_ID" >writing; until [[ -e release ]]; do sleep 0.1; done
END
}
# Ends that job, whose drain cannot finish until resume_drain.
end_writer_slowly() {
  eventually test -s writing
  JOB=$(<writing)
  SLOW=$(worker_on n1)
  as_root_on n1 kill -STOP "$SLOW"
  touch release
}
resume_drain() { as_root_on n1 kill -CONT "$SLOW"; }
has_nodes() { [[ $(job_state) =~ ^(CONFIGURING|RUNNING)$ ]]; }

test_a_script_that_submits_itself_and_then_tidies_up_hands_its_counter_on() {
  mkdir state && echo 0 >state/counter && hand_over
  submit <<'END'
#BB buffer capacity=8MiB
#BB stage_in source=state destination=$BB_JOB
#BB stage_out source=$BB_JOB destination=state
read -r count <"$BB_JOB/counter"
echo "$count" >>seen
echo $((count + 1)) >"$BB_JOB/counter"
(($(wc -l <seen) < 3)) || exit 0
next=$(sbatch --parsable "$0")
until bbctl status "$next" --json | jq -e '.buffers[0].nodes[0].worker_pid > 0'; do sleep 0.1; done
sleep 1
END
  eventually queue_is_empty
  expect_equal "$(cat seen state/counter | xargs)" "0 1 2 3"
}

test_jobs_that_share_a_directory_run_side_by_side_and_one_may_wait_for_another() {
  mkdir shared && hand_over
  write_script share.sh <<'END'
#BB buffer capacity=8MiB
#BB stage_in source=shared destination=$BB_JOB
#BB stage_out source=$BB_JOB destination=shared
touch "started.$SLURM_JOB_ID" "$BB_JOB/$SLURM_JOB_ID"
[[ $1 ]] || exec sbatch --wait --array=1-2 "$0" task
until [[ $(echo started.* | wc -w) == 3 ]]; do sleep 0.1; done
END
  submit_file share.sh
  finish COMPLETED
  expect_equal "$(echo shared/* | wc -w)" 3
  expect_equal "$(cat ./*.out | grep -c cistern:)" 0
}

test_stage_in_waits_for_a_drain_that_names_the_place_through_a_link() {
  mkdir -m 700 private && ln -s private/made-by-the-drain link && hand_over
  write_writer link/out
  as_user sbatch writer.sh
  end_writer_slowly
  eventually has_ended
  ln -s private other-link
  submit --exclude=n1 <<'END'
#BB buffer capacity=8MiB
#BB stage_in source=other-link/made-by-the-drain/out destination=$BB_JOB
cat "$BB_JOB/file"
END
  eventually buffer_shows '.nodes[0].worker_pid > 0'
  eventually job_is_older_than 2
  expect buffer_shows '.state == "starting"'
  mkdir private/made-by-the-drain && hand_over
  resume_drain
  finish COMPLETED
  expect_equal "$(job_output)" fresh
  eventually queue_is_empty
}
has_ended() { [[ $(job_state) != RUNNING ]]; }

test_every_kind_of_dependant_and_sbatch_wait_see_the_drained_output() {
  mkdir results && echo stale >results/file && hand_over
  write_writer results
  as_user sh -c 'sbatch --wait --array=1 -J step writer.sh && cat results/file' >waited &
  eventually test -s writing
  local writer way
  writer=$(<writing)
  local -a dependants=()
  for way in "-dafterok:$writer" "--dependency=afterany:${writer}_1" "-daftercorr:$writer --array=1" \
    "-dsingleton -Jstep"; do
    # shellcheck disable=SC2086 # Some are two options.
    submit --exclude=n1 $way <<<'cat results/file'
    dependants+=("$JOB")
  done
  submit --exclude=n1 -dafterok:"$writer" --bb-capacity=8MiB <<<'cat results/file'
  dependants+=("$JOB")
  end_writer_slowly
  JOB=${dependants[3]} eventually has_nodes
  submit --exclude=n1 <<<'cat results/file' # It depends on nothing, and is not delayed.
  finish COMPLETED
  expect_equal "$(job_output) $(JOB=${dependants[0]} job_state)" "stale PENDING"
  JOB=$writer eventually job_is_older_than 11 # sbatch has seen the script's end by then.
  resume_drain
  expect wait $!
  expect_equal "$(tail -1 waited)" fresh
  for JOB in "${dependants[@]}"; do
    finish COMPLETED
    expect_equal "$JOB $(job_output)" "$JOB fresh"
  done
  eventually queue_is_empty
}

test_after_a_failed_drain_sbatch_wait_fails_and_no_dependant_reads_the_old_file() {
  mkdir results && echo stale >results/file # Root's, so the drain fails.
  write_writer results
  touch release
  expect_exit 1 as_user sbatch --wait -J step writer.sh
  local writer
  writer=$(<writing)
  expect_text "$SAID" "bbctl retry $writer"
  submit -dsingleton -Jstep <<<'cat results/file'
  finish FAILED
  expect_text "$(job_output)" "the drain of job $writer, which it depends on, failed"
  hand_over
  as_user bbctl retry "$writer"
  expect_equal "$(tail -1 "$writer.out")" "cistern: note: the data that was kept has now drained"
  eventually queue_is_empty
}

run_test "$1"

#!/bin/bash
# Users' mistakes that only a job's start can find, as the plugin is alone: each gets a clear message, and none drains a node.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

# expect_job_refused MESSAGE [sbatch's options] <DIRECTIVES: it fails before its first command.
expect_job_refused() {
  submit --nodes=4 "${@:2}" < <(cat && echo 'touch ran')
  finish FAILED
  expect_text "$(job_output)" "$1"
  expect_not test -e ran
}

test_a_missing_stage_in_source_fails_the_job() {
  expect_job_refused "line 3: stage_in: the source '$PWD/absent' does not exist" <<'END'
#BB buffer capacity=64MiB
#BB stage_in source=absent destination=$BB_JOB/in
#BB stage_out source=$BB_JOB destination=results
END
  expect_not test -e results
}

test_stage_in_cannot_read_what_its_user_cannot() {
  (umask 077 && echo secret >private)
  expect_job_refused "cannot open '$PWD/private': Permission denied" --export=NONE <<'END'
#BB buffer capacity=64MiB
#BB stage_in source=private destination=$BB_JOB
END
}

test_input_larger_than_the_buffer_fails_the_job() {
  head -c 9M /dev/zero >large
  expect_job_refused "No space left in the buffer; ask for more with capacity=" <<'END'
#BB buffer capacity=8MiB
#BB stage_in source=large destination=$BB_JOB
END
}

test_a_request_that_the_nodes_cannot_meet_fails_the_job() {
  expect_job_refused "line 2: the buffer needs 1 PiB on each of 4 nodes" <<<'#BB buffer capacity_per_node=1PiB'
  expect_job_refused "line 2: unknown key 'capacty'" <<<'#BB buffer capacty=1GiB'
  expect_job_refused "cores=1 leaves the tasks no CPU" <<<'#BB buffer capacity=64MiB cores=1'
}

test_space_that_is_reserved_for_one_job_is_not_reserved_for_another() {
  local size
  size=$(($(df -B1 --output=avail "$SANDBOX/devices/n1" | tail -1) * 6 / 10))B
  submit --nodelist=n1 --mem=1 <<<"#BB buffer capacity=$size"$'\ntouch started; sleep 600'
  eventually test -e started
  local first=$JOB
  expect_job_refused "is free; lower capacity=" --nodes=1 --nodelist=n1 --mem=1 <<<"#BB buffer capacity=$size"
  JOB=$first
  as_user scancel "$JOB"
  finish CANCELLED
}

run_test "$1"

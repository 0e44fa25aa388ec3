#!/bin/bash
# The script with which each user's page opens. Those that need more are in s3.sh and python.sh.
# shellcheck source=tests/cluster/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/cluster/manual.sh
source "$(dirname "$0")/manual.sh"

expect_last_line() { expect_equal "${SAID##*$'\n'}" "$1"; }

test_a_first_job_gets_a_file_from_each_node() {
  follow_opening users.md
  expect_equal "$(sort -u results/*/task? | wc -l)" 2
}

test_input_is_staged_in_and_output_out() {
  follow_opening staging.md
  expect_last_line 1000
}

test_a_dataset_is_read_and_stays() {
  follow_opening datasets.md
  expect_equal "$(<count.out)" 1000
  expect_text "$SAID" images
  eventually as_user bbctl dataset evict images
}

test_two_nodes_share_a_counter() {
  follow_opening semantics.md
  expect_last_line 100
}

test_a_stream_is_intercepted() {
  follow_opening interception.md
  expect_text "$(<stream.out)" "102400000 bytes"
}

test_a_mirrored_file_drains() {
  follow_opening reliability.md
  expect_last_line 42
}

test_a_second_job_resumes_from_the_first_ones_checkpoint() {
  follow_opening checkpoints.md
  expect_equal "$(uniq count.out)" "step 200, sum 20100"
  expect_exit 0 bbctl verify saved/count/200
}

test_a_program_for_scr_is_built_and_run() {
  cat >solver.c <<'END'
#include <mpi.h>
#include <scr.h>
#include <stdio.h>

int main(int argc, char** argv) {
  char path[SCR_MAX_FILENAME];
  MPI_Init(&argc, &argv);
  SCR_Init();
  SCR_Start_output("first", SCR_FLAG_CHECKPOINT);
  SCR_Route_file("state", path);
  FILE* file = fopen(path, "w");
  SCR_Complete_output(fputs("saved", file) >= 0 && fclose(file) == 0);
  SCR_Finalize();
  return MPI_Finalize();
}
END
  follow_opening migration.md
  expect_text "$SAID" complete
  expect_equal "$(<state)" saved
}

test_a_report_ends_with_a_verdict() {
  follow_opening report.md
  expect_text "$SAID" "Verdict: "
}

run_test "$1"

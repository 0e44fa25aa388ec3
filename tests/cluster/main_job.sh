#!/bin/bash
# The jobs that Cistern is for, from sbatch to drained data.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

test_a_killed_solver_resumes_from_backing_storage_bit_for_bit() {
  prepare_heat "1030 405 101"
  submit_file --job-name=whole heat.sbatch
  finish COMPLETED
  expect_equal "$(ls checkpoints/whole/heat)" $'303\n404\nlatest'

  # Killed in the very step of a save, and after an odd number of swaps.
  submit_file --job-name=crashed heat.sbatch 303
  finish FAILED
  expect_equal "$(readlink checkpoints/crashed/heat/latest)" 303
  expect_equal "$(ls -A checkpoints/crashed/heat/303)" \
    "$(printf '%s\n' checkpoint.h5 manifest.json rank0000{0,1,2,3}.h5)"
  expect h5diff checkpoints/{whole,crashed}/heat/303/checkpoint.h5
  expect_not test -e results/crashed/plate

  submit_file --job-name=crashed heat.sbatch
  finish COMPLETED
  expect_text "$(job_output)" "resumed at step 303"
  expect cmp results/{whole,crashed}/plate
}

test_h5dump_reads_the_whole_array_from_a_drained_checkpoint() {
  prepare_heat "514 200 100"
  submit_file --job-name=run heat.sbatch
  finish COMPLETED
  as_user h5dump -d /temperature -b LE -o dumped checkpoints/run/heat/latest/checkpoint.h5
  expect_equal "$(stat -c %s dumped)" $((514 * 514 * 8))
  expect cmp -n $((514 * 514 * 8)) dumped results/run/plate
  expect_equal "$(stat -c %a checkpoints/run/heat/200/{,checkpoint.h5} | xargs)" "755 644"
}

test_lammps_gives_the_same_results_as_on_a_plain_directory() {
  cp "$EXAMPLES/lammps.sbatch" .
  submit_file lammps.sbatch
  finish COMPLETED

  mkdir plain && cp -r /usr/share/lammps/examples/peptide plain && hand_over
  { echo '#!/bin/bash' && grep '^#SBATCH' lammps.sbatch && echo "BB_JOB=$PWD/plain" &&
    grep -v '^#' lammps.sbatch; } >plain.sbatch
  submit_file plain.sbatch
  finish COMPLETED

  expect test -s results/peptide/restart.300 -a -s results/peptide/dump.3
  expect diff -r --exclude=log.lammps results/peptide plain/peptide
  expect_equal "$(grep -c TotEng results/peptide/log.lammps)" 7
  expect diff <(grep TotEng results/peptide/log.lammps) <(grep TotEng plain/peptide/log.lammps)
}

test_an_outside_cmake_project_builds_against_libckpt() {
  cp "$EXAMPLES/heat.c" .
  printf '%s\n' 'cmake_minimum_required(VERSION 3.25)' 'project(outside C)' \
    'find_package(Cistern REQUIRED)' 'add_executable(heat heat.c)' \
    'target_link_libraries(heat Cistern::ckpt)' >CMakeLists.txt
  as_user sh -c 'cmake -B build && cmake --build build'
  expect_not grep -q fabric <(readelf -d "$CISTERN_PREFIX"/{lib/libckpt.so,bin/bbd,lib/cistern/*.so})
  echo "8 2 1" >parameters
  expect_exit 0 as_user env CISTERN_CKPT_DIR=saved bbctl run -- mpirun -n 1 build/heat parameters plate
  expect_equal "$(readlink saved/heat/latest)" 2
}

run_test "$1"

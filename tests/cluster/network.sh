#!/bin/bash
# Nodes with two interfaces, many nodes, and workers on libfabric 2. Each test has a sandbox of its own.
# shellcheck source=tests/cluster/lib.sh
source "$(dirname "$0")/lib.sh"

TESTS=$(realpath "$(dirname "$0")/..")

received() { as_root_on "$1" ip -json -stats link show "$2" | jq '.[0].stats64.rx.bytes'; }

# Leaves 64 MB in a file on n1, and reads it on n2.
read_across() {
  hold_buffer "buffer capacity=1GiB"
  head -c 64000000 /dev/urandom >data
  on n1 "cp $PWD/data file"
  on n2 "cmp file $PWD/data"
  release_buffer
}

test_a_node_with_two_interfaces_uses_both_and_the_doctor_says_so() {
  new_site --links 2 --rate 400
  expect_text "$(as_root_on n1 bbctl doctor | sed 's/;ofi_rxm//g' || true)" "provider tcp on eth1, tcp on eth0"
  read_across
  expect test "$(received n2 eth0)" -gt 16000000
  expect test "$(received n2 eth1)" -gt 16000000
}

test_an_interface_that_leads_nowhere_is_passed_over() {
  new_site --links 2
  in_sandbox --root -- ip link set v1-1 nomaster
  read_across
  expect test "$(received n2 eth0)" -gt 64000000
}

test_workers_run_on_libfabric_2() {
  local libraries
  libraries=$("$TESTS/find-libfabric.sh")
  # The same programs, but for a worker that finds the other library.
  local prefix=$CISTERN_PREFIX-libfabric-2
  rm -rf "$prefix" && mkdir "$prefix" && cp -a "$CISTERN_PREFIX"/{bin,include,lib,share} "$prefix"
  mv "$prefix/bin/bb-worker"{,.real}
  printf '#!/bin/sh\nLD_LIBRARY_PATH=%s exec %s.real "$@"\n' "$libraries" "$prefix/bin/bb-worker" >"$prefix/bin/bb-worker"
  chmod 755 "$prefix/bin/bb-worker"
  CISTERN_PREFIX=$prefix new_site --links 2 --show "$(dirname "$libraries")"
  read_across
  expect grep -q "fabric: tcp on eth1, tcp on eth0" "$SANDBOX/log/n1.bbd.log"

  submit_actor --nodes=4 <<<"srun ./actor open save=1 close"
  finish COMPLETED
  as_user bbctl wait "$JOB"
  as_user bbctl verify saved
}

test_a_whole_job_runs_on_twelve_nodes_and_a_file_that_all_read_goes_down_a_tree() {
  cd /
  trap 'bash "$FIXTURE" down' EXIT
  bash "$FIXTURE" down
  PATH=$PATH:$CISTERN_PROGRAMS python3 "$TESTS/bench/scale.py" "$SANDBOX" 12
}

run_test "$1"

#!/bin/bash
# bbctl bench, in a job's buffer and under bbctl run.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly MIB=1048576
run() { as_user env CISTERN_CONF=/nowhere bbctl run --device device "$@"; }
# measured FILE: which figures it has, of those that each node and the total must agree on having.
measured() {
  jq -r '[., .nodes[]] | map([to_entries[] | select((.key | test("second")) and .value > 0).key |
    sub("_bytes_per_second|_seconds"; "")] | join(" ")) | unique[]' "$1"
}
has_no_probes() { says_no in_sandbox --root -- pgrep -f '^[^ ]*bbctl probe'; }

test_measures_every_node_of_a_job_and_leaves_nothing() {
  submit --nodes=4 --exclusive <<'END'
#BB buffer capacity=512MiB
#BB stage_out source=$BB_JOB destination=out when=closed
bbctl bench --size 16MiB --device /var/tmp --json >bench.json
bbctl bench >bench.txt 2>bench.notes
srun sh -c 'ls -A "$BB_JOB"; ls -A /var/tmp | grep bench; true' >left
END
  finish COMPLETED
  expect_equal "$(measured bench.json)" "device_write device_read write read remote_read remote_page"
  expect_equal "$(jq -r '.bytes_per_node, .cold, (.nodes[] | .name + "<" + .remote_node)' bench.json | xargs)" \
    "$((16 * MIB)) false n1<n2 n2<n3 n3<n4 n4<n1"
  expect jq -e '.write_bytes_per_second / ([.nodes[].write_bytes_per_second] | min) - 4 | fabs < 1e-6' bench.json
  expect_text "$(<bench.txt)" "21 MiB on each of 4 nodes at once"
  expect grep -E '^n4 +- +-( +[0-9]+ MB/s){3} +[0-9]+ us  n1$' bench.txt
  expect_text "$(<bench.notes)" "name a directory of yours there with --device"
  expect_equal "$(<left)" ""
  expect_equal "$(find . -path './out/*' -type f)" ""
  # The remote reads crossed the fabric.
  expect buffer_shows "[.nodes[].rma_bytes >= (16 + 21) * $MIB] | all"
}

test_measures_the_sites_devices_for_root_as_the_tasks_of_a_step() {
  in_sandbox --root -- srun --nodes=2 --bb-capacity=128MiB bbctl bench --size 8MiB --json >bench.json
  expect_equal "$(jq -s -c 'map([.cold, (.nodes | length)])' bench.json)" "[[true,2]]"
  expect_equal "$(measured bench.json)" "device_write device_read write read remote_read remote_page"
  eventually queue_is_empty
}

test_measures_one_machine_or_an_allocation_under_bbctl_run() {
  run --bb 'buffer capacity=64MiB' -- bbctl bench --size 8.5MiB --json >one.json
  expect_equal "$(measured one.json)" "device_write device_read write read"
  expect_equal "$(jq -c '[.bytes_per_node, .cold, .nodes[].remote_node]' one.json)" "[$((8 * MIB)),true,null]"
  as_user salloc --quiet --nodes=2 bbctl run --device device --bb 'buffer capacity=128MiB protection=mirror' -- \
    bbctl bench --json >two.json
  expect_equal "$(measured two.json)" "device_write device_read write read remote_read remote_page"
  eventually queue_is_empty
  expect_equal "$(ls -A device)" ""
}

test_says_what_is_wrong_with_its_input() {
  expect_exit 1 as_user bbctl bench
  expect_text "$SAID" "there is no buffer here to measure"
  expect_exit 1 as_user srun bbctl bench
  expect_text "$SAID" "there is no buffer here to measure"
  expect_exit 2 as_user bbctl bench --size
  expect_exit 1 as_user bbctl bench --size 100
  expect_text "$SAID" "--size: "
  expect_exit 1 as_user bbctl bench --size 4KiB
  expect_text "$SAID" "--size must be 1MiB or more"
  expect_exit 1 run --bb 'buffer capacity=8MiB' -- bbctl bench --size 1GiB
  expect_text "$SAID" "each node would write 1 GiB, and the buffer has 8 MiB free for each"
  expect_exit 1 run --bb 'buffer capacity=8MiB' -- bbctl bench --device absent
  expect_text "$SAID" "on local: cannot make a file in '$PWD/absent': No such file or directory"
  expect_exit 1 as_user srun --nodes=2 --bb='buffer capacity=64MiB protection=mirror' bbctl bench --size 30MiB
  expect_text "$SAID" "cannot write the buffer: on n"
  expect_text "$SAID" "No space left on device"
  eventually queue_is_empty
}

test_removes_its_files_when_it_is_killed() {
  submit --nodes=2 --exclusive <<'END'
#BB buffer capacity=1GiB
bbctl bench --size 400MiB &
until [[ $(ls -A "$BB_JOB") ]]; do sleep 0.01; done
kill -KILL $!
wait $!
echo $? >status
until [[ -e gone ]]; do sleep 0.1; done
ls -A "$BB_JOB" >left
END
  eventually test -s status
  eventually has_no_probes
  touch gone
  finish COMPLETED
  expect_equal "$(<status) $(<left)" "137 "
}

run_test "$1"

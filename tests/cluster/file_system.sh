#!/bin/bash
# The buffer as a POSIX file system: its calls, its leases, its space and its devices.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

test_random_calls_from_four_nodes_give_what_a_local_disk_gives() { run_contract '[model]'; }
test_four_nodes_share_files_directories_and_locks() { run_contract '~[model]'; }

packets_sent_by() { as_root_on "$1" cat /sys/class/net/eth0/statistics/tx_packets; }

test_what_one_node_uses_alone_costs_no_round_trips() {
  hold_buffer "buffer capacity=256MiB"
  on n1 'mkdir theirs && seq 1000 >theirs/input'
  on n2 'mkdir mine && cat theirs/input >/dev/null'
  local before start=$SECONDS
  before=$(packets_sent_by n2)
  on n2 'dd if=/dev/zero of=theirs/output bs=1k count=5000 status=none
    for i in {1..2000}; do echo "$i" >"mine/$i" && read -r <"mine/$i" && read -r <theirs/input; done
    rm -r mine/*'
  # Over 20,000 calls. Leases, journal replication and reports go by the clock, at some 14 packets a second.
  expect test $(($(packets_sent_by n2) - before)) -lt $((100 + 20 * (SECONDS - start)))
  release_buffer
}

device_kib() { du -sk "$SANDBOX"/devices/*/*/data | sort -n | awk 'END {print $1}'; }

test_a_nearly_full_buffer_takes_scattered_overwrites_for_ever() {
  hold_buffer "buffer capacity=32MiB"
  local -r fio='fio --name=file --size=30M --verify=crc32c --verify_state_save=0 --output=/dev/null'
  on n2 "$fio --rw=randwrite --bs=12k --loops=5"
  on n3 "$fio --rw=randwrite --bs=12k --loops=5 --verify_only"
  eventually buffer_shows '.used_bytes == 30 * 1048576'
  expect test "$(device_kib)" -lt $(((8 + 2 + 4) * 1024)) # Its share, the margin, and the journals.
  release_buffer
}

test_fallocate_sets_space_aside_that_a_full_buffer_still_honours() {
  head -c 20M /dev/urandom >original
  hold_buffer "buffer capacity=32MiB"
  expect_exit 1 on n1 'fallocate -l 33M too-large'
  on n1 'fallocate -l 20M kept'
  expect_exit 1 on n2 'cat /dev/zero >rest'
  expect_equal "$(on n3 'stat -c %s rest')" $((12 << 20))
  on n3 "dd if=$PWD/original of=kept bs=1M conv=notrunc status=none"
  expect on n4 "cmp kept $PWD/original"
  release_buffer
}

test_each_node_has_a_private_directory_within_the_capacity() {
  submit --nodes=4 <<'END'
#DW jobdw capacity=16MiB access_mode=striped,private type=scratch
#DW stage_out source=$DW_JOB_STRIPED destination=results type=directory
set -e
srun sh -c 'hostname >"${DW_JOB_PRIVATE}name"; head -c 3M /dev/zero >"$BB_LOCAL/ballast"'
srun sh -c 'test "$(cat "$BB_LOCAL/name")" = "$(hostname)" && cp "$BB_LOCAL/name" "$BB_JOB/$(hostname)"'
find "$BB_LOCAL" -type f | wc -l
head -c 5M /dev/zero >"$BB_JOB/too-much" || rm "$BB_JOB/too-much"
END
  finish COMPLETED
  expect_text "$(job_output)" $'2\nhead: error writing'
  expect_equal "$(ls -A results)" "$(printf '%s\n' "${NODES[@]}")"
  submit --export=ALL,BB_LOCAL=/of/another/job <<<$'#BB buffer capacity=8MiB\necho "${BB_LOCAL-none}"'
  finish COMPLETED
  expect_equal "$(job_output)" none
}

restart_bbd_on() {
  local socket
  socket=$(as_root_on "$1" stat -c %i /run/cistern/bbd.sock)
  kill_daemon bbd --node "$1"
  eventually as_root_on "$1" sh -c "test \"\$(stat -c %i /run/cistern/bbd.sock)\" != $socket && test -S /run/cistern/bbd.sock"
}

test_a_node_uses_all_of_its_devices() {
  head -c 48M /dev/urandom >original
  local -r config=$SANDBOX/etc/bbd.toml
  local device pid
  for device in a b c; do as_root_on n2 mount --mkdir -t tmpfs -o size=20M tmpfs "/run/$device"; done
  cp "$config" config.kept
  sed -i '/^\[node]/,/^$/s|^device = .*|device = ["/run/a", "/run/b", "/run/c"]|' "$config"
  restart_bbd_on n2
  cp config.kept "$config"

  submit --nodelist=n2 <<'END'
#BB buffer capacity=50MiB
#BB stage_out source=$BB_JOB destination=results
cp original "$BB_JOB" && touch written
until [[ -e release ]]; do sleep 0.1; done
END
  eventually test -e written
  expect_equal "$(as_root_on n2 du -sm /run/{a,b,c} | awk '$1 >= 12' | wc -l)" 3
  pid=$(worker_on n2)
  as_root_on n2 kill -KILL "$pid"
  eventually buffer_shows ".nodes[0].worker_pid != $pid"
  release_buffer
  expect cmp original results/original
  expect_equal "$(as_root_on n2 find /run/{a,b,c} -mindepth 1)" ""
  restart_bbd_on n2
  as_root_on n2 umount /run/{a,b,c}
}

test_open_files_locks_and_unsent_writes_outlast_their_shards_restart() {
  hold_buffer "buffer capacity=64MiB"
  on n3 'mkdir of-n3'
  on n2 "cd of-n3; exec 3<>locked 4<>removed; flock 3; echo kept >&4; rm removed; touch $PWD/holding
    until [[ -e $PWD/restarted ]]; do echo line >&3 || :; sleep 0.05; done
    echo last >&3; cat /dev/fd/4 >$PWD/kept" &
  eventually test -e holding
  local pid
  pid=$(worker_on n3)
  as_root_on n3 kill -KILL "$pid"
  eventually buffer_shows ".nodes[2].worker_pid != $pid"
  eventually on n3 'test -s of-n3/locked'
  expect_exit 1 on n4 'flock --nonblock of-n3/locked true'
  touch restarted
  expect wait $!
  expect_equal "$(on n4 'flock of-n3/locked uniq of-n3/locked' | xargs) $(<kept)" "line last kept"
  release_buffer
}

test_the_locks_of_a_node_whose_worker_dies_are_freed() {
  hold_buffer "buffer capacity=64MiB"
  on n2 "flock file sh -c 'touch $PWD/holding; until test -e $PWD/over; do sleep 0.1; done'" 2>/dev/null &
  eventually test -e holding
  as_root_on n2 kill -KILL "$(worker_on n2)"
  expect on n4 'flock file true'
  touch over
  wait $! || true
  release_buffer
}

run_test "$1"

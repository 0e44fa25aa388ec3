#!/bin/bash
# Nodes whose device or RDMA has failed, or whose device corrupts bytes. Each test has a sandbox of its own.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

remount() { as_root_on "$1" mount -o "remount,bind,$2" "$SANDBOX/devices/$1"; }
gres_of() { as_user sinfo -h -n "$1" -o %G; }
has_no_room() { [[ $(gres_of "$1") != *cistern:[1-9]* ]]; }
has_room() { [[ $(gres_of "$1") == "$(gres_of n4)" ]]; }
shows_metric() { as_user bbctl metrics | grep -Fx "$1"; }

run_a_job_that_first_gets_n1() {
  submit --bb-capacity=8MiB <<<'touch "$BB_JOB/file" && echo "$SLURMD_NODENAME" >>ran'
  eventually job_was_requeued
  restart_soon
  finish COMPLETED
  expect_equal "$(<ran)" n2
  eventually shows_metric 'cistern_pool_usable{node="n1",pool="default"} 0'
  expect shows_metric 'cistern_failed_buffers{kind="device"} 1'
  expect_equal "$(as_user srun --nodelist=n1 echo plain)" plain
}

test_a_node_whose_device_has_failed_gets_no_buffers_until_the_doctor_passes() {
  new_site
  eventually shows_metric 'cistern_pool_usable{node="n1",pool="default"} 1'
  remount n1 ro
  run_a_job_that_first_gets_n1
  expect has_no_room n1
  expect_equal "$(as_user srun --nodes=3 --bb-capacity=8MiB hostname | sort | xargs)" "n2 n3 n4"
  expect_exit 1 as_root_on n1 bbctl doctor
  expect_text "$SAID" "its device '$SANDBOX/devices/n1' has failed"

  remount n1 rw
  kill_daemon bbd --node n1
  kill_daemon "bbd --coordinator"
  eventually shows_metric 'cistern_pool_usable{node="n1",pool="default"} 0'
  expect has_no_room n1
  expect_exit 0 as_root_on n1 bbctl doctor
  expect has_room n1
  expect_equal "$(as_user srun --nodelist=n1 --bb-capacity=8MiB hostname)" n1
  eventually queue_is_empty
}

test_without_the_gres_a_job_moves_away_from_a_failed_device() {
  new_site --setup plugin
  remount n1 ro
  run_a_job_that_first_gets_n1
  eventually has_no_buffers
}

# Gives a node a device of its own kind, which can fail as a real one does.
give_ext4_to() {
  as_root_on "$1" bash -ec 'truncate -s 512M /var/tmp/disk && mkfs.ext4 -q /var/tmp/disk
    mount -o loop,errors=remount-ro /var/tmp/disk "$0" && rmdir "$0/lost+found"' "$SANDBOX/devices/$1"
}
fail_ext4_of() {
  as_root_on "$1" bash -ec 'echo test >"/sys/fs/ext4/$(basename "$(findmnt -nt ext4 -o SOURCE "$0" | tail -1)")/trigger_fs_error"' \
    "$SANDBOX/devices/$1"
  expect_exit 1 as_root_on "$1" bbctl doctor # Or else bbd finds it within a minute.
}

test_protected_data_moves_off_a_device_that_fails_under_a_job() {
  new_site
  give_ext4_to n2
  head -c 8M /dev/urandom >original
  SBATCH_FLAGS=--no-requeue hold_buffer "buffer capacity=512MiB protection=mirror" 'stage_out source=$BB_JOB destination=saved'
  local node
  for node in "${NODES[@]}"; do on "$node" "mkdir $node && dd if=$PWD/original of=$node/file conv=fsync status=none"; done
  fail_ext4_of n2
  eventually grep "the device of node n2 is failing" "$JOB.out"
  expect has_no_room n2

  # Its journals fail at the next change, and then it fails over to another node.
  eventually on n1 'mkdir -p n2/later && sync n2'
  eventually buffer_shows '.nodes[1].heir != null and .exposed_bytes == 0'
  on n1 "dd if=$PWD/original of=n2/later/file conv=fsync status=none"
  bb-sandbox kill-node "$SANDBOX" n3 --wipe
  mark_down n3
  eventually queue_is_empty
  for node in "${NODES[@]}" n2/later; do expect cmp original "saved/$node/file"; done

  revive_node n3
  as_root_on n2 umount --lazy "$SANDBOX/devices/n2"
  expect_exit 0 as_root_on n2 bbctl doctor
  eventually is_cleaned n2
  eventually has_no_buffers
}

test_an_idle_persistent_buffer_is_scrubbed() {
  new_site --edit 'printf "[scrub]\nrate = \"100MB/s\"\ninterval_seconds = 1\n" >>bbd.toml'
  head -c 4M /dev/urandom >original
  as_user bbctl persistent create kept --capacity 64MiB --protection mirror
  submit <<'END'
#DW persistentdw name=kept
dd if=original of="$DW_PERSISTENT_STRIPED_kept/file" bs=4M conv=fsync status=none
END
  finish COMPLETED
  eventually queue_is_empty
  local file
  for file in segment copy; do
    file=$(find "$SANDBOX"/state/n?/persistent -name "$file-*" -size +500k -print -quit)
    cp "$file" sound
    printf rot | dd of="$file" bs=1 seek=100000 conv=notrunc status=none
    eventually cmp sound "$file"
  done
  as_user bbctl persistent destroy kept
  eventually has_no_buffers
}

test_tcp_in_place_of_rdma_that_is_up_shows_in_the_doctor_and_the_metrics() {
  new_site
  as_root_on n2 bash -ec 'mkdir -p /run/sys /run/class/infiniband/mlx5_0/ports/1
    echo "4: ACTIVE" >/run/class/infiniband/mlx5_0/ports/1/state
    mount --bind /sys /run/sys && ln -s /run/sys/class/* /run/class && mount --bind /run/class /sys/class'
  expect_exit 0 as_user srun --nodes=2 --bb-capacity=8MiB true
  eventually shows_metric 'cistern_rdma_unused{node="n2"} 1'
  expect shows_metric 'cistern_rdma_unused{node="n1"} 0'
  expect_text "$(as_user bbctl metrics)" 'cistern_provider{node="n2",provider="tcp'
  expect_exit 1 as_user bbctl doctor
  expect_text "$SAID" "node n2: workers use TCP, though mlx5_0 is up"

  # The doctor's own limit is not the one that counts.
  as_root_on n2 bash -c 'prlimit --memlock=8388608 --pid "$(pgrep --ns $$ --nslist pid -fx bbd)"'
  expect_exit 1 as_root_on n2 bbctl doctor
  expect_text "$SAID" "RDMA: workers use TCP, though mlx5_0 is up; give bbd.service LimitMEMLOCK=infinity"
  eventually queue_is_empty
}

run_test "$1"

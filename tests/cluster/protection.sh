#!/bin/bash
# Nodes, devices and blocks are lost, and protected data is not.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly MIRRORED=("buffer capacity=128MiB protection=mirror" 'stage_out source=$BB_JOB destination=results')

has_failed_over() { buffer_shows ".nodes[] | select(.name == \"$1\") | .heir != null"; }
data_of() { echo "$SANDBOX"/devices/"$1"/*/data; }
flip() { printf '\xff\x00' | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }

# step NODE-LIST RANKS ACTOR'S-STEP...
step() {
  as_user srun --jobid="$JOB" --overlap --overcommit --nodelist="$1" --nodes="$(tr , '\n' <<<"$1" | wc -l)" \
    --ntasks="$2" ./actor "${@:3}"
}

write_on_each_node() {
  head -c 3M /dev/urandom >original
  local node
  for node in "${NODES[@]}"; do on "$node" "mkdir $node && cp $PWD/original $node/file && sync $node/file . $node"; done
}
expect_all_results() {
  local node
  for node in "${NODES[@]}"; do expect cmp original "results/$node/file"; done
}

# The save is never drained while the job runs, so only the survivors can bring it to the second run.
resume_after_losing() {
  cp "$CISTERN_PROGRAMS/actor" .
  submit --nodes=3-4 --exclusive --requeue <<'END'
#BB buffer capacity=64MiB protection=mirror
#BB checkpoint destination=saved drain_every=100
#BB stage_out source=$BB_JOB destination=results/%r
set -e
[[ ${SLURM_RESTART_COUNT:-0} == 0 ]] || exec srun ./actor open restore close
srun sh -c 'mkdir "$BB_JOB/$(hostname)" && hostname >"$BB_JOB/$(hostname)/name" && sync "$BB_JOB/$(hostname)/name"'
srun ./actor open save=1 save=2 protected
touch protected && sleep 600
END
  eventually test -e protected
  expect_not test -e saved/actor/latest
  lose_node "$1" --wipe
  restart_soon
  finish COMPLETED
  expect_equal "$(job_output | tail -n 1)" "restored 2"
  expect_equal "$(cat results/0/*/name | xargs)" "${NODES[*]}"
  expect_exit 0 as_user bbctl wait "$JOB"
  revive_node "$1"
}

test_a_requeued_job_resumes_after_the_loss_of_n1() { resume_after_losing n1; }
test_a_requeued_job_resumes_after_the_loss_of_n2() { resume_after_losing n2; }
test_a_requeued_job_resumes_after_the_loss_of_n3() { resume_after_losing n3; }
test_a_requeued_job_resumes_after_the_loss_of_n4() { resume_after_losing n4; }

test_a_restore_takes_no_older_version_because_a_node_is_slow() {
  cp "$CISTERN_PROGRAMS/actor" .
  hold_buffer "buffer capacity=64MiB" "checkpoint destination=saved protection=none drain_every=100"
  step n1,n2,n3,n4 4 open save=1 drained save=2 protected
  local pid
  pid=$(worker_on n3)
  step n1 1 open pause=opened restore close >restored &
  eventually test -e opened.reached
  as_root_on n3 kill -STOP "$pid"
  touch opened.go
  sleep 64 # A read gives up after a minute.
  as_root_on n3 kill -CONT "$pid"
  expect wait $!
  expect_equal "$(<restored)" "restored 2"
  release_buffer
}

test_a_job_goes_on_without_one_node_and_then_another() {
  cp "$CISTERN_PROGRAMS/actor" .
  SBATCH_FLAGS=--no-kill hold_buffer "${MIRRORED[@]}" "checkpoint destination=saved drain_every=100"
  write_on_each_node
  step n1,n2,n3,n4 4 open save=1 protected
  on n3 "cp $PWD/original from-n3 && sync from-n3"
  bb-sandbox kill-node "$SANDBOX" n3
  expect on n2 "cmp $PWD/original from-n3"
  expect on n4 "cmp $PWD/original from-n3" # That node holds the replica itself.
  expect_not has_failed_over n3
  mark_down n3
  expect on n2 "cmp $PWD/original n3/file" # Its directory waits for the failover.
  expect_equal "$(step n1,n2,n4 3 open restore save=2 protected)" "restored 1"
  eventually buffer_shows '.exposed_bytes == 0'
  bb-sandbox start-node "$SANDBOX" n3
  eventually is_cleaned n3

  lose_node n4 --wipe # It had taken over n3's member.
  expect_equal "$(step n1,n2 2 open restore close)" "restored 2"
  release_buffer
  expect_all_results
  expect_equal "$(readlink saved/actor/latest)" 2
  revive_node n4
  eventually node_is_back n3
}

test_parity_takes_less_room_than_replicas_and_rebuilds_a_lost_node() {
  SBATCH_FLAGS=--no-kill hold_buffer "buffer capacity=256MiB protection=parity" "${MIRRORED[1]}"
  head -c 3M /dev/urandom >original
  local node
  for node in n1 n2 n3; do on "$node" "mkdir $node && cp $PWD/original $node/file && sync $node/file"; done
  eventually buffer_shows '.nodes[1].striped_bytes == 3 * 1048576 and .used_bytes < 2 * 9 * 1048576'
  lose_node n2 --wipe
  expect on n4 "cmp $PWD/original n2/file"
  release_buffer
  for node in n1 n2 n3; do expect cmp original "results/$node/file"; done
  revive_node n2
}

test_a_checkpoint_with_parity_is_restored_exactly_after_a_flipped_bit_and_a_loss() {
  cp "$CISTERN_PROGRAMS/actor" .
  SBATCH_FLAGS=--no-kill hold_buffer "buffer capacity=256MiB" "checkpoint destination=saved protection=parity drain_every=100"
  step n1,n2,n3,n4 4 open odd-bytes save=1 protected
  eventually buffer_shows '[.nodes[] | select(.striped_bytes > 1000000)] | length == 3'
  local victim
  victim=$(buffer_status '[.nodes[] | select(.striped_bytes > 1000000)][-1].name')
  flip "$(find "$(data_of "$victim")" -name 'segment-*' -size +900k)" 700000
  expect_equal "$(step n1,n2,n3,n4 4 open odd-bytes restore)" "restored 1"
  eventually buffer_shows '.repaired_blocks > 0'
  lose_node "$victim" --wipe
  expect_equal "$(step "$(printf '%s\n' "${NODES[@]}" | grep -v "$victim" | paste -s -d ,)" 4 open odd-bytes restore)" "restored 1"
  expect_not test -e saved/actor/latest
  release_buffer
  expect_exit 0 as_user bbctl verify saved
  revive_node "$victim"
}

test_unprotected_data_of_a_lost_node_reads_as_an_error_and_the_rest_is_saved() {
  SBATCH_FLAGS=--no-kill hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  write_on_each_node
  on n4 "cp $PWD/original n2/from-n4 && sync n2/from-n4"
  lose_node n2 --wipe
  expect_exit 1 on n3 'cat n2/file'
  expect_text "$SAID" "Input/output error"
  release_buffer
  expect_equal "$(find results -type f | sort | xargs)" "results/n1/file results/n2/from-n4 results/n3/file results/n4/file"
  expect cmp original results/n2/from-n4
  expect_text "$(job_output)" "n2/file': part of a file has been lost"
  as_user bbctl discard "$JOB"
  revive_node n2
}

test_a_node_that_only_slurm_has_lost_is_kept() {
  SBATCH_FLAGS=--no-kill hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  write_on_each_node
  # For longer than a lost node takes to be dropped. Slurm takes a node back whenever it answers a ping.
  for _ in {1..14}; do
    in_sandbox --root -- scontrol update nodename=n2 state=down reason=slurmd
    sleep 1
  done
  expect_not has_failed_over n2
  release_buffer
  expect_all_results
  eventually node_is_back n2
}

test_a_flipped_bit_in_a_block_a_replica_or_a_journal_costs_nothing() {
  hold_buffer "${MIRRORED[@]}"
  write_on_each_node
  local -a replicas=("$(data_of n3)"/copy-1-segment-*)
  flip "$(data_of n2)/${replicas[0]##*/copy-1-}" 70000
  flip "${replicas[0]}" 200000
  expect on n4 "cmp $PWD/original n2/file"
  eventually buffer_shows '.repaired_blocks == 1'

  local -r segment=$(data_of n2)/${replicas[0]##*/copy-1-}
  cp "$segment" sound
  flip "$segment" 200000 # The replica is damaged at this offset too.
  expect_exit 1 on n3 'cat n2/file >/dev/null'
  expect_text "$SAID" "Input/output error"
  cp sound "$segment"

  flip "$(data_of n1)/shard.log" 40
  restart_worker_on n1
  eventually has_failed_over n1
  expect on n3 "cmp $PWD/original n1/file"
  release_buffer
  expect_all_results
}

test_a_synced_file_that_is_overwritten_just_before_its_node_is_lost_has_its_old_bytes() {
  SBATCH_FLAGS=--no-kill hold_buffer "${MIRRORED[@]}"
  head -c 3M /dev/urandom >original
  on n2 "cp $PWD/original file && cp file rewritten && sync file rewritten ."
  local pid
  pid=$(worker_on n3)
  as_root_on n3 kill -STOP "$pid" # So that the new bytes get no replica.
  on n2 'dd if=/dev/urandom of=file bs=100k seek=3 count=5 conv=notrunc status=none && echo new >rewritten'
  bb-sandbox kill-node "$SANDBOX" n2 --wipe
  as_root_on n3 kill -CONT "$pid"
  mark_down n2
  eventually has_failed_over n2
  expect on n4 "cmp $PWD/original file && cmp $PWD/original rewritten"
  release_buffer
  expect cmp original results/file
  expect cmp original results/rewritten
  revive_node n2
}

test_a_block_that_goes_bad_before_it_is_replicated_fails_the_sync_of_its_file_alone() {
  hold_buffer "${MIRRORED[@]}"
  local pid
  pid=$(worker_on n3)
  as_root_on n3 kill -STOP "$pid" # It is the replica holder of n2.
  on n2 'head -c 1M /dev/zero >bad'
  flip "$(echo "$(data_of n2)"/segment-*)" 70000
  as_root_on n3 kill -CONT "$pid"
  expect_exit 1 on n2 'sync bad'
  expect_text "$SAID" "Input/output error"
  expect on n2 'echo sound >good && sync good && rm bad'
  release_buffer
  expect_equal "$(<results/good)" sound
}

test_a_device_that_is_emptied_under_a_job_is_made_up_for() {
  hold_buffer "${MIRRORED[@]}"
  write_on_each_node
  local -a segments=("$(data_of n1)"/segment-*)
  rm "${segments[@]}" # As if they had lain on another of its devices than the journals.
  restart_worker_on n1
  eventually cmp original "${segments[0]}"
  eventually buffer_shows '.exposed_bytes == 0'

  rm -r "$SANDBOX"/devices/n3/*
  restart_worker_on n3
  expect on n1 "cmp $PWD/original n3/file"
  release_buffer
  expect_all_results
}

test_a_stopped_worker_and_a_partition_hold_others_up_for_a_bounded_time() {
  hold_buffer "${MIRRORED[@]}"
  write_on_each_node
  on n2 "cp $PWD/original from-n2 && sync from-n2"
  # lock_on NODE FILE: asks for a lock once the fault has begun.
  lock_on() { on "$1" "exec 3<$2; touch $PWD/$1; until [[ -e $PWD/cut ]]; do sleep 0.1; done; ! flock 3" 2>"$1.said"; }
  lock_on n1 n4/file &
  local -r first=$!
  lock_on n3 n2/file &
  local -r second=$!
  eventually test -e n1 -a -e n3
  local pid
  pid=$(worker_on n2)
  as_root_on n2 kill -STOP "$pid"
  as_root_on n4 nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; };
    add rule inet cut in ip saddr { 10.77.0.1, 10.77.0.2, 10.77.0.3 } drop'
  touch cut
  on n1 'echo more >n1/more && ! sync n1/more' 2>sync.said & # Its replica holder is n2.
  expect on n1 "cmp $PWD/original from-n2"
  expect wait "$first"
  expect wait "$second"
  as_root_on n4 nft delete table inet cut
  expect wait $!
  expect_equal "$(cat ./*.said | grep -c 'Input/output error')" 3
  as_root_on n2 kill -CONT "$pid"
  eventually on n1 'touch n2/new n4/new && sync n2/new n4/new'
  release_buffer
  expect_all_results
}

test_a_node_that_reboots_in_the_middle_of_a_drain_finishes_it() {
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  write_on_each_node
  # The leader is stopped until the drain is due, and another node is gone by the time it begins.
  local pid
  pid=$(worker_on n1)
  as_root_on n1 kill -STOP "$pid"
  touch release
  eventually as_root_on n3 sh -c '! grep -q fuse.cistern /proc/mounts'
  sleep 1
  bb-sandbox kill-node "$SANDBOX" n3
  as_root_on n1 kill -CONT "$pid"
  eventually buffer_shows '.state == "draining"'
  bb-sandbox start-node "$SANDBOX" n3
  expect_exit 0 as_user bbctl wait "$JOB"
  expect_all_results
  in_sandbox --root -- scontrol update nodename=n3 state=down reason="its epilog died with it"
  eventually node_is_back n3
  eventually queue_is_empty
}

test_protection_that_the_nodes_cannot_give_fails_the_job() {
  submit --nodes=2 <<<$'#BB buffer capacity=8MiB protection=mirror losses=2\ntouch ran'
  finish FAILED
  expect_text "$(job_output)" "needs nodes in 3 failure domains, and the job has 2"
  expect_not test -e ran
}

run_test "$1"

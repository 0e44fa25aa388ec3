#!/bin/bash
# What a site offers and allows. Each test has a sandbox of its own, with its own settings.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly SMALL='sed -i "s/cistern:[0-9]*/cistern:100/" slurm.conf; sed -i "s/^capacity.*/capacity = \"100MiB\"/" bbd.toml'

# From 23.11, Slurm writes "gres/" for "gres:".
job_field() { as_user squeue -h -t all -j "$JOB" -O "$1:100" | xargs | sed 's|gres/|gres:|g'; }
reason_is() { [[ $(job_field Reason) == "$1" ]]; }

test_slurm_counts_the_room_and_the_count_cannot_be_lowered() {
  new_site --edit "$SMALL; sed -i 's/^GresTypes=/&widget,/; s/ Gres=/&widget:2,/' slurm.conf"
  expect_exit 1 as_user sbatch -N2 --bb-capacity=1GiB --wrap=true
  expect_text "$SAID" "the most that is possible is 100 MiB, or capacity=200MiB for the job"
  expect_text "$SAID" "--nodes=11 or more"

  submit --nodes=4 <<<$'#BB buffer capacity_per_node=60MiB\ntouch started; until [[ -e release ]]; do sleep 0.1; done'
  eventually test -e started
  submit --nodes=2-4 --gres=widget:1,cistern:1 <<<$'#DW jobdw capacity=0.1GB\ntouch ran'
  expect_equal "$(job_field tres-per-node)" gres:widget:1,gres:cistern:48
  expect_exit 1 as_user scontrol update job="$JOB" gres=cistern:1
  expect_exit 1 as_user scontrol update job="$JOB" numnodes=1
  as_user scontrol update job="$JOB" gres=widget:2
  expect_equal "$(job_field tres-per-node)" gres:widget:2,gres:cistern:48
  eventually reason_is Resources
  touch release
  finish COMPLETED

  # Each step waits for the other, and each has its job's other GRES if it names none.
  local meet='touch "$0"; until [ -e "$1" ]; do sleep 0.1; done'
  as_user timeout 100 salloc -n2 -N1 --bb-capacity=8MiB bash -c "srun --exact -n1 sh -c '$meet' a b & srun --exact -n1 sh -c '$meet' b a; wait"
  submit -n2 -N1 --gres=widget:2 <<END
#BB buffer capacity=8MiB
srun --exact -n1 --gres=widget:1 sh -c '$meet' c d & srun --exact -n1 --gres=widget:1 sh -c '$meet' d c; wait
srun --exact -n1 sh -c 'scontrol show step \$SLURM_JOB_ID.\$SLURM_STEP_ID'
END
  finish COMPLETED
  expect_equal "$(grep -o 'TresPerNode=.*' "$JOB.out" | tr / :)" TresPerNode=gres:widget:2
}

test_steps_get_the_gpus_of_a_job_that_has_no_variable_for_them() {
  new_site --edit "sed -i 's/^GresTypes=/&gpu,/; s/ Gres=/&gpu:1,/' slurm.conf; echo Name=gpu File=/dev/full Flags=nvidia_gpu_env >gres.conf"
  # As from slurmrestd.
  submit --gpus=1 --bb-capacity=8MiB <<<'env -u SLURM_GPUS srun printenv CUDA_VISIBLE_DEVICES'
  finish COMPLETED
  expect_equal "$(job_output)" 0
  eventually queue_is_empty
}

test_a_job_waits_for_room_that_held_data_takes_until_that_expires() {
  new_site --edit "$SMALL; sed -i '/^gres/a keep_held_seconds = 10' bbd.toml"
  mkdir results
  submit --nodelist=n1 --bb-capacity=80MiB --bb-stage-out='$BB_JOB,results' <<<'echo lost >"$BB_JOB/file"'
  eventually buffer_shows '.state == "held" and .kept_until > now'
  local first=$JOB
  expect_text "$(as_user bbctl metrics)" 'cistern_undrained_bytes{node="n1",pool="default"} 5'
  submit --nodelist=n1 --bb-capacity=80MiB <<<'true'
  eventually buffer_shows ".nodes[0].waits_for == \"the undrained data of job $first takes the room\""
  finish COMPLETED
  JOB=$first
  expect_exit 1 as_user bbctl wait "$JOB"
  expect_text "$SAID" "its data has expired"
  expect_equal "$(job_state)" STAGE_OUT # Its dependants must not start without the data.
  as_user scancel --hurry "$JOB"
}

test_a_site_sets_pools_defaults_and_limits() {
  new_site --edit "$SMALL"'
    mkdir ../devices/n{1..4}/{main,slow1,slow2}
    sed -i "s/^GresTypes=/&cistern_slow,/; s/ Gres=/&cistern_slow:500,/" slurm.conf
    sed -i "s|/%h\"$|/%h/main\"|" bbd.toml
    printf "%s\n" "[pool.slow]" "device = [\"${PWD%/*}/devices/%h/slow1\", \"${PWD%/*}/devices/%h/slow2\"]" \
      "capacity = \"500MiB\"" "[jobs]" "default_capacity_per_node = \"7MiB\"" "max_capacity = \"600MiB\"" \
      "max_cores = 1" "default_memory = \"385MiB\"" "max_memory = \"1GiB\"" >>bbd.toml'
  local pair
  for pair in "pool=slwo:did you mean 'slow'?" "capacity=1GiB pool=slow:a job can have at most 600 MiB" \
    "cores=2:at most cores=1" "memory=2GiB:at most memory=1024MiB" "memory=1MiB:need memory=385MiB or more"; do
    expect_exit 1 as_user sbatch -N4 --bb="#BB buffer ${pair%%:*}" --wrap=true
    expect_text "$SAID" "${pair#*:}"
  done
  expect_equal "$(as_user srun --bb-checkpoint=saved sh -c 'df -B1M --output=size "$BB_JOB"' | xargs)" "1M-blocks 7"

  hold_buffer "buffer capacity=600MiB pool=slow"
  expect_equal "$(job_field tres-per-node)" gres:cistern_slow:150
  expect_equal "$(cd "$SANDBOX/devices/n1" && echo ./*/*)" "./slow1/cistern-$JOB.0 ./slow2/cistern-$JOB.0"
  expect_text "$(as_user scontrol show bbstat | xargs)" "slow 1.953 GiB 1.367 GiB"
  # Too many files for its memory are an error, and not the worker's end.
  expect_exit 123 on n1 'seq 30000 | xargs touch'
  expect_text "$SAID" "No space left on device"
  release_buffer
  rmdir "$SANDBOX"/devices/n?/*
}

test_workers_run_on_specialised_cores_and_named_interfaces_at_a_capped_rate() {
  new_site --edit 'sed -i "s/ RealMemory/ CpuSpecList=0&/" slurm.conf
    printf "%s\n" "[fabric]" "interface = [\"absent0\", \"fast0\"]" "max_rate = \"20MB/s\"" >>bbd.toml'
  in_sandbox --root -- bash -ec 'ip link add br1 up type bridge
    for i in 1 2 3 4; do ip link add "f$i" up master br1 type veth peer name fast0 netns "$(</run/n$i.pid)"; done'
  local node start
  for node in "${NODES[@]}"; do as_root_on "$node" sh -c "ip address add 10.78.0.${node#n}/24 dev fast0; ip link set fast0 up"; done
  hold_buffer "buffer capacity=256MiB"
  expect buffer_shows 'all(.nodes[]; .worker_cpus[0] == 0)'
  expect_not grep -E ': 0\b' <(as_user srun --jobid="$JOB" -N4 sh -c 'taskset -c -p $$')
  on n1 'head -c 50000000 /dev/zero >file'
  start=${EPOCHREALTIME/./}
  on n2 'cat file >/dev/null'
  expect test $((${EPOCHREALTIME/./} - start)) -gt 2400000
  expect test "$(as_root_on n2 cat /sys/class/net/fast0/statistics/rx_bytes)" -gt 50000000
  expect test "$(as_root_on n2 cat /sys/class/net/eth0/statistics/rx_bytes)" -lt 5000000
  release_buffer
}

test_a_site_can_hold_nodes_until_they_are_drained() {
  new_site --edit 'sed -i "/^cgroup_root/a hold_until_drained = true" bbd.toml'
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n2 'echo done >file'
  local pid first=$JOB
  pid=$(worker_on n4)
  as_root_on n4 kill -STOP "$pid"
  touch release
  submit --nodelist=n2 <<<'cat results/file'
  eventually reason_is Resources
  as_root_on n4 kill -CONT "$pid"
  finish COMPLETED
  expect_equal "$(job_output)" "done"
  JOB=$first finish COMPLETED
}

test_200_short_jobs_with_daemons_restarted_halfway_leave_nothing_reserved() {
  new_site --edit 'sed -i "s/^SchedulerParameters=/&bb_array_stage_cnt=30,/" slurm.conf'
  submit --array=1-200 <<'END'
#BB buffer capacity=8MiB
#BB stage_out source=$BB_JOB destination=results
touch "$BB_JOB/$SLURM_ARRAY_TASK_ID"
END
  eventually test -e results/100
  kill_daemon bbd --node n1
  kill_daemon "bbd --coordinator"
  eventually queue_is_empty
  eventually has_no_buffers
  expect_equal "$(find results -type f | wc -l)" 200
  # Each node has its default pool, and one for persistent buffers.
  expect_equal "$(as_user bbctl metrics | awk '/^cistern_reserved_bytes/ {print $2}' | xargs)" "0 0 0 0 0 0 0 0"
}

test_a_capped_drain_goes_on_from_where_its_leader_was_killed() {
  new_site --edit 'printf "%s\n" "[staging]" "max_rate = \"40MB/s\"" "max_streams = 1" >>bbd.toml'
  head -c 160M /dev/urandom >original
  hold_buffer "buffer capacity=1GiB" 'stage_out source=$BB_JOB destination=results'
  on n1 "cp $PWD/original large"
  touch release
  # The temporary file is longer than the final one once it has a part record.
  eventually sh -c 'find results -size +160M | grep -q .'
  restart_worker_on n1
  finish COMPLETED
  expect cmp original results/large
  expect_equal "$(ls -A results)" large
  expect buffer_shows '.drained_bytes > 0 and .drained_bytes <= 128 * 1048576'
}

run_test "$1"

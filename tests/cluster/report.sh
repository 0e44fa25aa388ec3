#!/bin/bash
# bbctl report, on real jobs.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly MIB=1048576

# figure JQ-FILTER [bbctl report's options]
figure() { as_user bbctl report "$JOB" --json "${@:2}" | jq -c -r "$1"; }
report_shows() { [[ $(figure "$@") == true ]]; }
expect_report() { report_shows "$@" || fail "expected $1 in: $(as_user bbctl report "$JOB" "${@:2}" 2>&1)"; }
drained() { finish COMPLETED && as_user bbctl wait "$JOB"; }

test_a_report_counts_each_nodes_reads_and_writes_during_the_job_and_after_it() {
  head -c 3M /dev/urandom >input && hand_over
  SBATCH_FLAGS=$'--job-name=<b>\e[2J' hold_buffer "buffer capacity=64MiB" 'stage_in source=input destination=$BB_JOB' \
    'stage_out source=$BB_JOB/file destination=output'
  on n2 'dd if=/dev/zero of=gone bs=1M count=12 status=none && rm gone'
  eventually buffer_shows '.nodes[1].used_bytes < 4 * 1048576'
  on n2 'dd if=/dev/zero of=file bs=1M count=4 status=none && dd if=file of=/dev/null bs=4k count=100 iflag=direct status=none'
  on n3 'dd if=file of=/dev/null bs=64k count=64 iflag=direct status=none'
  local counts="[.nodes[] | [.written_bytes, .reads_from.local.reads, .reads_from.remote.bytes]] ==
    [[0, 0, 0], [16 * $MIB, 100, 0], [0, 0, 4 * $MIB], [0, 0, 0]]"
  eventually report_shows "$counts"
  expect_report '.state == "running" and (.verdict.text | startswith("so far"))'
  expect_exit 1 in_sandbox --user bbother -- bbctl report "$JOB"
  expect_text "$SAID" "job $JOB has no buffer of yours"
  release_buffer
  drained

  kill_daemon "bbd --coordinator"
  eventually report_shows "$counts"
  expect_report ".gaps == [] and .total.staged_in_bytes == 3 * $MIB and .total.drained_bytes == 4 * $MIB"
  expect_report ".nodes[1].peak_bytes >= 12 * $MIB and .capacity_bytes == 64 * $MIB"
  expect_report '[.nodes[] | (.series.read_bytes | add) == .read_bytes] | all'
  expect_report '.total.reads_from.all.latency_seconds | 0 < .p50 and .p50 <= .p99 and .p99 <= .max'
  expect_report '[.timeline[]] | . == sort and all'
  expect_exit 0 in_sandbox --root -- bbctl report "$JOB"
  expect_text "$SAID" "job $JOB '<b>\\x1b[2J' of bbuser: drained"
  expect_text "$SAID" "kernel's cache"
  expect_text "$SAID" "Verdict: storage"
  as_user bbctl report "$JOB" --html page.html
  expect grep -qF '&#60;b&#62;\x1b[2J' page.html
  expect_not grep -qE '<b>|<script|src=|href=|url\(' page.html

  expect_exit 1 as_user bbctl report "$JOB" --html /nowhere/page.html
  expect_text "$SAID" "cannot write the report to '/nowhere/page.html': No such file"
  expect_exit 1 as_user bbctl report 999999
  expect_text "$SAID" "job 999999 has no buffer of yours"
  expect_exit 1 as_user bbctl report
  expect_text "$SAID" "this is not inside a job"
}

# The file's holder is stopped, so the readers wait however fast the machine is.
test_readers_that_wait_together_count_once_and_a_wait_for_a_lock_does_not_count() {
  hold_buffer "buffer capacity=64MiB"
  on n2 'head -c 1M /dev/urandom >file && sync file'
  on n4 'flock lock sleep 1.5 & flock lock sleep 1.5; wait'
  eventually report_shows '.nodes[3].operations > 0'
  expect_report '.verdict.held_back == false and .nodes[3].waited_seconds < 1.5'

  local pid readers
  pid=$(worker_on n2)
  as_root_on n2 kill -STOP "$pid"
  on n3 'for reader in 1 2 3 4 5 6 7 8; do dd if=file of=/dev/null bs=4k count=1 iflag=direct status=none & done; wait' &
  readers=$!
  eventually report_shows '.verdict.held_back'
  as_root_on n2 kill -CONT "$pid"
  wait "$readers"
  eventually report_shows '.nodes[2].reads == 8'
  expect_report '.nodes[2] | ([.waited_seconds_in[]] | add) / .waited_seconds | 0.99 < . and . < 1.0001'
  expect_report '.nodes[2].waited_seconds < .run_seconds'
  release_buffer
}

test_a_report_has_each_checkpoints_moments_and_the_time_that_ranks_waited() {
  submit_actor --nodes=4 <<<'srun ./actor open save=1 drained save=2 close && srun ./actor open restore close'
  drained
  expect_report '[.checkpoints[] | [.name, .version]] == [["actor", 1], ["actor", 2]]'
  expect_report '[.timeline.run_began, (.checkpoints[] | .captured, .protected, .drained), .timeline.drain_ended] | . == sort'
  expect_report '[.checkpoints[].bytes > 4800000, .nodes[].saved_bytes > 2400000] | all'
  expect_report '[.nodes[].waited_seconds_in | .saves > 0 and .restores > 0] | all'
  expect_report '.nodes[0].waited_seconds_in.transfers > 0'
}

test_a_report_covers_caches_datasets_and_persistent_buffers() {
  mkdir source data && head -c 2M /dev/urandom | tee source/file >data/file && hand_over
  as_user bbctl persistent create kept --capacity 64MiB
  submit <<'END'
#BB buffer capacity=64MiB type=cache pfs=source
#BB dataset name=seen source=data mode=wait
#BB persistentdw name=kept
read_in() { dd if="$1/file" of=/dev/null bs="$2" count=1 iflag=direct status=none; }
read_in "$BB_JOB" 4k && read_in "$BB_DATASET_seen" 8k
head -c 16k /dev/zero >"$BB_PERSISTENT_kept/file" && read_in "$BB_PERSISTENT_kept" 16k
bbctl report >inside
END
  drained
  expect grep -q "^job $JOB .*: running" inside
  expect_equal "$(figure '.total | [.reads_from[].bytes, .written_bytes]')" "[8192,16384,4096,28672,16384]"
  expect_report ".total.staged_in_bytes == 4 * $MIB"
  eventually as_user bbctl persistent destroy kept
  eventually as_user bbctl dataset evict seen
}

test_a_restarted_worker_and_a_lost_node_are_stated_gaps() {
  SBATCH_FLAGS=--no-kill hold_buffer "buffer capacity=64MiB protection=mirror"
  on n2 'head -c 1M /dev/zero >before'
  on n4 'head -c 1M /dev/zero >lost && sync lost'
  eventually report_shows ".total.written_bytes == 2 * $MIB"
  restart_worker_on n2
  eventually on n2 'ls before'
  on n2 'head -c 2M /dev/zero >after'
  lose_node n4 --wipe
  eventually buffer_shows '.nodes[3].heir != null'
  release_buffer
  as_user bbctl wait "$JOB"
  expect_equal "$(figure '[.gaps[] | .node, .why]')" '["n2","restarted","n4","lost"]'
  expect_equal "$(figure "[.nodes[].written_bytes / $MIB]")" "[0,3,0,1]"
  expect_text "$(as_user bbctl report "$JOB")" "Nothing is known of n4 from"
  revive_node n4
}

test_each_run_of_each_task_of_an_array_has_a_report_of_its_own() {
  submit --array=3-4 --requeue <<'END'
#BB buffer capacity=16MiB
head -c "$SLURM_ARRAY_TASK_ID${SLURM_RESTART_COUNT:-0}" /dev/zero >"$BB_JOB/file"
if [[ $SLURM_ARRAY_TASK_ID${SLURM_RESTART_COUNT:-0} == 40 ]]; then touch written && sleep 600; fi
END
  eventually test -e written
  JOB=${JOB}_4
  as_user scontrol requeue "$JOB"
  restart_soon
  eventually queue_is_empty
  expect_equal "$(figure '[.array_task, .restarts, .total.written_bytes]')" "[\"$JOB\",[0,1],41]"
  expect_equal "$(figure .total.written_bytes --restart 0)" 40
  expect_equal "$(JOB=${JOB%4}3 figure .total.written_bytes)" 30
  expect_exit 1 as_user bbctl report "$JOB" --restart 2
  expect_text "$SAID" "had no buffer at restart 2"
}

# configure SETTING: restarts the coordinator with it under [reports].
configure() {
  sed -i '/^\[reports\]/,$d' "$SANDBOX/etc/bbd.toml"
  printf '[reports]\n%s\n' "$1" >>"$SANDBOX/etc/bbd.toml"
  kill_daemon "bbd --coordinator"
  eventually as_user bbctl status
}
has_no_report() { [[ $(as_user bbctl report "$JOB" 2>&1) == *"has no report: $1"* ]]; }

test_a_site_may_bound_its_reports_by_size_and_age_or_collect_none() {
  local job=$'#BB buffer capacity=16MiB\necho data >$BB_JOB/file' kept=$SANDBOX/state/ctl/cistern/reports
  trap 'clean_up; configure ""' EXIT
  submit <<<"$job"
  drained
  expect_report '.total.written_bytes == 5'
  truncate --size=2M "$kept/$JOB.0/padding"
  configure 'capacity = "1MiB"'
  eventually has_no_report "it has expired"
  submit <<<"$job"
  drained
  expect_report '.total.written_bytes == 5'
  configure "keep_seconds = 1"
  eventually has_no_report "it has expired"
  expect_not test -e "$kept/$JOB.0"
  configure "collect = false"
  submit <<<"$job"
  drained
  expect has_no_report "the site collects none"
}

# gpus_seen [VARIABLE=VALUE]: by a private worker, through a fake NVML.
gpus_seen() {
  as_user env LD_LIBRARY_PATH="$PWD" "$@" bbctl run --device device --report report.json -- \
    bash -c 'until bbctl report --json | jq -e ".total.gpus > 0" >/dev/null; do sleep 0.1; done'
  jq -c '.total | [.gpus, (.gpu_percent | round)]' report.json
}

test_bbctl_run_writes_a_report_with_the_gpus_that_its_command_sees() {
  cp "$CISTERN_PROGRAMS/../lib/fakes/libnvidia-ml.so.1" .
  expect_equal "$(gpus_seen)" "[3,71]"
  expect_equal "$(gpus_seen CUDA_VISIBLE_DEVICES=1,GPU-third)" "[2,96]"

  expect_exit 3 as_user bbctl run --device device --bb 'buffer capacity=1MiB' --report - --report page.html -- \
    sh -c 'head -c 2M /dev/zero >"$BB_JOB/file"; exit 3'
  expect_text "$SAID" "No GPU was watched"
  expect_text "$SAID" "a buffer was full"
  expect grep -q '</html>' page.html
  expect_exit 1 as_user env LD_LIBRARY_PATH="$PWD" CUDA_VISIBLE_DEVICES=3 bbctl run --device device -- \
    bash -c 'until bbctl report | grep "could not be watched"; do sleep 0.1; done; false'
  expect_text "$SAID" "nvmlDeviceGetUtilizationRates failed with NVML's error 15"
  expect_exit 1 as_user bbctl run --device device --report /nowhere/report -- touch ran
  expect_not test -e ran
}

test_bbctl_run_writes_a_report_though_its_stage_in_fails() {
  expect_exit 1 as_user bbctl run --device device --bb 'stage_in source=missing destination=$BB_JOB' \
    --report report.json -- true
  expect_text "$(jq -r .verdict.text report.json)" "this job never got its buffer: line 1"
}

test_a_job_whose_save_was_too_large_for_its_buffer_is_told_to_raise_the_capacity() {
  cp "$CISTERN_PROGRAMS/actor" .
  expect_exit 0 as_user bbctl run --device device --bb 'buffer capacity=4MiB' --bb 'checkpoint destination=saved' \
    --report - -- mpirun --oversubscribe -n 2 ./actor open save=1 close
  expect_text "$SAID" "and the buffer holds 4 MiB of saves"
  expect_text "$SAID" 'a buffer was full for 1 of its calls: raise `capacity=`'
}

run_test "$1"

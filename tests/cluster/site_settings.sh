#!/bin/bash
# What sites set for all jobs: containers, and shared limits. Each test has a sandbox of its own.
# shellcheck source=tests/cluster/lib.sh disable=SC2016,SC2119
source "$(dirname "$0")/lib.sh"

# site_with_containers --setup KIND. The container's /tmp would hide a sandbox that lies there.
site_with_containers() {
  new_site "$@" --edit 'sed -i "s/^PrologFlags=/&Contain,/" slurm.conf
    echo JobContainerType=job_container/tmpfs >>slurm.conf
    printf "AutoBasePath=true\nBasePath=/var/tmp/containers\n" >job_container.conf'
}

see_a_restarted_worker_from_a_container() {
  submit --nodes=2 --bb-capacity=16MiB <<'END'
readlink /proc/self/ns/mnt >namespace
echo before >"$BB_JOB/file" && sync "$BB_JOB/file" && touch written
until [[ -e restarted ]]; do sleep 0.1; done
until cat "$BB_JOB/file" 2>/dev/null; do sleep 0.1; done
srun --ntasks-per-node=2 --overcommit cat "$BB_JOB/file"
grep -c " $BB_ROOT " /proc/self/mounts
END
  eventually test -e written
  expect test "$(<namespace)" != "$(as_root_on n1 readlink /proc/self/ns/mnt)"
  restart_worker_on n1
  touch restarted
  finish COMPLETED
  expect_equal "$(grep -v ^cistern: "$JOB.out" | xargs)" "before before before before before 1"
  eventually queue_is_empty
}

test_a_job_in_a_container_sees_the_mount_of_a_restarted_worker() {
  site_with_containers --setup full
  see_a_restarted_worker_from_a_container
}

test_a_job_in_a_container_sees_a_buffer_that_its_prolog_mounts() {
  site_with_containers --setup plugin
  see_a_restarted_worker_from_a_container
}

test_jobs_share_the_sites_rate_and_go_on_without_the_coordinator() {
  new_site --edit 'printf "[staging]\nsite_max_rate = \"20MB/s\"\nsite_max_streams = 4\n" >>bbd.toml'
  local name began
  local -a jobs
  for name in first second; do
    submit --job-name=$name --bb-capacity=256MiB --bb-stage-out="files,$name" <<'END'
mkdir "$BB_JOB/files" && head -c 100MB /dev/zero | tr '\0' x | split -b 2MB - "$BB_JOB/files/"
touch "$SLURM_JOB_NAME.written"; until [[ -e go ]]; do sleep 0.1; done
END
    jobs+=("$JOB")
  done
  eventually test -e first.written -a -e second.written
  began=$SECONDS
  touch go
  for JOB in "${jobs[@]}"; do eventually buffer_shows '.drained_bytes > 20e6'; done
  for JOB in "${jobs[@]}"; do expect buffer_shows '.state == "draining"'; done
  keep_daemon_down "bbd --coordinator"
  eventually has_all_files first
  eventually has_all_files second
  expect test $((SECONDS - began)) -ge 9
  let_daemon_start
  eventually queue_is_empty
}

test_lazy_input_a_dataset_and_a_drain_all_get_by_on_one_stream() {
  new_site --edit 'printf "[staging]\nsite_max_streams = 1\n" >>bbd.toml'
  mkdir in data
  head -c 48M /dev/urandom | split -b 6M - in/
  head -c 32M /dev/urandom | split -b 1M - data/
  submit --nodes=4 <<'END'
#BB buffer capacity=256MiB
#BB stage_in source=in destination=$BB_JOB/in mode=lazy
#BB dataset name=d source=data mode=lazy
#BB stage_out source=$BB_JOB/in destination=out
srun diff -r data "$BB_DATASET_d"
srun cmp in/ah "$BB_JOB/in/ah"
END
  finish COMPLETED
  expect diff -r in out
}

has_all_files() { [[ $(cat "$1"/* | wc -c) == 100000000 ]]; }

run_test "$1"

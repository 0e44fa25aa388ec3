#!/bin/bash
# Datasets, with real mounts and real jobs.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly DATA_BYTES=$(((24 << 20) + (4000 << 10)))
make_data() {
  mkdir -p data/small data/empty
  head -c 24M /dev/urandom >data/large
  head -c 4000K /dev/urandom | split -b 4K - data/small/
  ln -s large data/link
  touch "data/odd name"$'\n'
  hand_over
}
staged() { eventually buffer_shows '.state == "drained"' && buffer_status .staged_in_bytes; }
datasets() { as_user bbctl dataset list --json | jq -c ".datasets | $1"; }
evict() { eventually as_user bbctl dataset evict "$1"; }

test_a_dataset_is_copied_once_stays_warm_and_follows_its_source() {
  make_data
  submit --nodes=4 <<'END'
#BB dataset name=my-data source=data
srun bash -c 'diff -r --no-dereference data $BB_DATASET_my_data && touch $BB_DATASET_my_data/new 2>&1 | grep -q Read-only'
END
  finish COMPLETED
  expect_equal "$(staged)" $DATA_BYTES
  submit_file --nodes=3 job.sh
  finish COMPLETED
  expect_equal "$(staged)" 0
  expect_equal "$(datasets 'map([.name, .nodes, .in_use])')" '[["my-data",["n1","n2","n3","n4"],false]]'
  expect_equal "$(in_sandbox --user bbother -- bbctl dataset list)" "no datasets"

  echo changed >data/small/aa
  submit_file --nodes=2 job.sh
  finish COMPLETED
  evict my-data
  expect_equal "$(datasets length)" 0
}

requests() { buffer_status '.nodes[1].sealed_requests'; }
is_quiet() { before=$(requests) && sleep 1.5 && ((before > 0 && before == $(requests))); }
has_more_requests_than() { (($(requests) > $1)); }
reclaimed_pages() { grep ^pgsteal_ /proc/vmstat; }
# is_filled TOP RECLAIMED: n2's kernel has every small file, or has reclaimed pages and may never have.
is_filled() {
  [[ $(reclaimed_pages) != "$2" || $(on n2 "fincore --raw --noheadings --output PAGES $1/small/* | sort -u") == 1 ]]
}

test_a_warm_read_never_reaches_the_worker_and_survives_its_restart() {
  make_data
  (cd data && find small -type f) >names
  local top before unread warm reclaimed try
  for try in {1..5}; do
    reclaimed=$(reclaimed_pages)
    hold_buffer "buffer capacity=16MiB" "dataset name=d source=data mode=wait"
    top=${BUFFER%/job}/volume-0
    on n2 "cat $top/small/aa >/dev/null"
    eventually is_filled "$top" "$reclaimed"
    eventually is_quiet
    unread=$before
    expect_equal "$(on n2 "cd $top && sort $PWD/names | xargs cat | cksum")" "$(cat data/small/* | cksum)"
    on n2 "stat -f $top >/dev/null" # This one request is sure to bring a report.
    eventually has_more_requests_than "$unread"
    eventually is_quiet
    warm=$((before - unread - 1))
    # A kernel that reclaims pages ahead of need, as with DAMON, may have made the read a cold one.
    if [[ $warm == 0 || $(reclaimed_pages) == "$reclaimed" || $try == 5 ]]; then break; fi
    release_buffer
  done
  expect_equal "$warm" 0

  expect_exit 1 as_user bbctl dataset evict d
  expect_text "$SAID" "a job is using it"
  expect_exit 1 in_sandbox --user bbother --node n2 -- cat "$top/large"
  mv data moved
  restart_worker_on n1
  eventually on n1 "diff -r --no-dereference $PWD/moved $top"
  release_buffer
  evict d
}

test_an_array_has_separate_buffers_and_one_copy_on_each_node() {
  make_data
  submit --array=0-7 --exclude=n3,n4 --output=task-%a.out <<'END'
#BB buffer capacity=8MiB
#BB dataset name=d source=data
#BB stage_out source=$BB_JOB destination=out/%a
diff -r data "$BB_DATASET_d" && echo "$SLURM_JOB_ID" >"$BB_JOB/$SLURM_ARRAY_TASK_ID"
END
  eventually queue_is_empty
  local total=0 task
  for task in {0..7}; do
    expect_equal "$(ls "out/$task")" "$task"
    JOB=$(<"out/$task/$task")
    total=$((total + $(staged)))
  done
  expect_equal $total $(($(datasets '.[0].nodes | length') * DATA_BYTES))
  evict d
}

test_a_dataset_is_warmed_ahead_and_its_mistakes_are_explained() {
  make_data
  expect as_user bbctl dataset warm d data -- --nodelist=n3,n4
  expect_equal "$(datasets "map([.nodes, .stored_bytes >= 2 * $DATA_BYTES])")" '[[["n3","n4"],true]]'
  submit <<<$'#BB dataset name=e source=absent\ntouch ran'
  finish FAILED
  expect_text "$(job_output)" "line 2: dataset e: cannot find '$PWD/absent'"

  chmod 0 data/small/ab
  submit <<<$'#BB dataset name=d source=data\ncat $BB_DATASET_d/small/a[abc] | wc -c'
  finish COMPLETED
  expect_text "$(job_output)" "small/ab: Input/output error"$'\n'8192
  expect_text "$(job_output)" "cistern: warning: line 2: dataset d: "
  expect_text "$(job_output)" "Permission denied"
  evict d
}

test_bbctl_run_keeps_a_dataset_on_its_device() {
  make_data
  mkdir device && hand_over
  for _ in cold warm; do
    expect in_sandbox --node n1 -- bbctl run --device device --bb 'dataset name=d source=data' -- \
      bash -c 'diff -r data $BB_DATASET_d && sleep 1.5 && bbctl status --json | jq ".buffers[0].staged_in_bytes" >>staged'
  done
  expect_equal "$(xargs <staged)" "$DATA_BYTES 0"
  expect in_sandbox --node n1 -- bbctl dataset evict d --device device
  expect_equal "$(find device -type f)" ""
  expect in_sandbox --node n1 -- bbctl dataset warm d data --device device
  expect_equal "$(in_sandbox --node n1 -- bbctl dataset list --device device --json | jq -r '.datasets[].name')" d
  expect test ! -e true
}

run_test "$1"

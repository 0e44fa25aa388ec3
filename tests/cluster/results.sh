#!/bin/bash
# A job's results are not lost, corrupted or opened up on their way out, whatever its user gets wrong.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

is_drained() { eventually buffer_shows '.state == "drained"'; }

test_a_mistyped_stage_out_keeps_the_output_for_ls_and_cp() {
  submit --nodes=2 <<'END'
#BB buffer capacity=32MiB
#BB stage_out source=$BB_JOB/ouput destination=results
cd "$BB_JOB" && mkdir -p output/sub && srun bash -c 'seq 500000 >output/sub/$SLURM_PROCID.dat'
ln -s "$BB_JOB/output/sub/1.dat" output/latest
END
  expect_exit 1 eventually_waits
  expect_text "$SAID" "no stage_out takes 2 files"
  expect_text "$(job_output)" "bbctl cp $JOB:PATH"
  expect_equal "$(as_user bbctl ls "$JOB") $(as_user bbctl ls "$JOB:output/*/*.dat" | xargs)" "output sub/0.dat sub/1.dat"
  expect_text "$(as_user bbctl ls -l "$JOB:output/sub/0.dat")" "-rw-r--r--        3388895 "
  expect_exit 1 in_sandbox --user bbother -- bbctl ls "$JOB"
  expect_exit 1 as_user bbctl cp "$JOB:absent" .
  expect_exit 1 as_user bbctl ls "$JOB:../.."

  expect_exit 0 as_user bbctl cp "$JOB:output" .
  expect_exit 0 as_user bbctl cp "$JOB:output/sub/0.dat" single
  expect cmp single <(seq 500000)
  expect cmp output/latest single
  expect_exit 0 as_user bbctl retry "$JOB" --destination rescue
  expect diff -r output rescue/buffer/output
  expect_exit 1 as_user bbctl ls "$JOB"
}
eventually_waits() { eventually buffer_shows '.state == "held" or .state == "drained"' && as_user bbctl wait "$JOB"; }

test_a_running_jobs_growing_log_can_be_copied() {
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=out exclude=log'
  on n2 "setsid -f bash -c 'for ((i = 1; ; i++)); do echo \$i; ((i % 100)) || [[ ! -e stop ]] || exit; done >log' </dev/null &>/dev/null"
  eventually on n2 'test -s log'
  expect_exit 0 as_user bbctl cp "$JOB:log" .
  on n2 'touch stop'
  expect cmp log <(seq "$(wc -l <log)")
  release_buffer
}

failing_task() {
  submit --nodelist=n1 "$@" <<'END'
#BB buffer capacity=8MiB
#BB stage_out source=$BB_JOB/out destination=results
echo "$SLURM_JOB_ID" >"$BB_JOB/core"; exit 3
END
}
kept_buffers() { as_user bbctl status --json | jq '[.buffers[] | select(.state == "kept")] | length'; }
are_kept() { [[ $(kept_buffers) == "$1" ]]; }

test_a_failed_jobs_leftovers_hold_up_nobody_and_are_evicted_for_room() {
  failing_task
  finish FAILED
  expect_exit 0 as_user bbctl wait "$JOB"
  expect_text "$(job_output)" "until another job needs the room"
  expect_exit 0 as_user bbctl cp "$JOB:core" .
  expect_equal "$(<core)" "$JOB"

  failing_task --array=1-6 --dependency="afterany:$JOB"
  eventually queue_is_empty
  eventually are_kept 4
  local whole
  whole=$(sed -n '/^\[node\]/,/^$/s/^capacity = "\(.*\)"/\1/p' "$SANDBOX/etc/bbd.toml")
  submit --nodelist=n1 <<<"#BB buffer capacity=$whole"$'\ntouch $BB_JOB/scratch'
  finish COMPLETED
  expect_equal "$(job_output)" ""
  eventually has_no_buffers
}

test_a_failed_command_leaves_its_leftovers_to_the_next_runs() {
  local run
  for run in {1..6}; do
    expect_exit 3 as_user bbctl run --device device --bb 'buffer capacity=8MiB' \
      --bb 'stage_out source=$BB_JOB/out destination=results' -- bash -c "echo $run >\$BB_JOB/core; exit 3"
  done
  expect_equal "$(find device -mindepth 1 -maxdepth 1 | wc -l)" 4
  expect_exit 0 as_user bbctl cp "$(grep -oP "bbctl ls \K[^']+" <<<"$SAID"):core" .
  expect_equal "$(<core)" 6
}

test_a_crashed_writer_never_replaces_a_good_file() {
  mkdir state && for name in full killed pooled; do echo good >state/$name; done
  echo "line 1" >state/log && hand_over
  cat >pool.py <<'END'
import multiprocessing
with open("pooled", "w") as file:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(*pool.map(abs, [-1, -2]), file=file, flush=True)
END
  submit <<'END'
#BB buffer capacity=4MiB
#BB stage_in source=state destination=$BB_JOB
#BB stage_out source=$BB_JOB destination=state
cd "$BB_JOB" && python3 "$SLURM_SUBMIT_DIR/pool.py"
bash -c 'exec >killed 3>>log 4>new; echo half; echo "line 2" >&3; echo half >&4; kill -SEGV $$'
cat /dev/zero >full
END
  finish FAILED
  is_drained
  expect_equal "$(cd state && echo *)" "full full.partial killed killed.partial log new pooled"
  expect_equal "$(cat state/{full,killed,killed.partial,log,new,pooled} | xargs)" "good good half line 1 line 2 half 1 2"
  expect_text "$(job_output)" "state/killed.partial"
}

test_a_file_that_was_open_when_its_worker_died_is_partial() {
  mkdir out && echo good >out/result && hand_over
  submit <<'END'
#BB buffer capacity=8MiB
#BB stage_out source=$BB_JOB destination=out
cd "$BB_JOB"
for step in 1 2; do
  echo "$step" && sync result && touch "$SLURM_SUBMIT_DIR/started"
  until compgen -G "$SLURM_SUBMIT_DIR/g[o]" >/dev/null; do sleep 0.1; done
done >result
true
END
  eventually test -e started
  restart_worker_on "$(buffer_status '.nodes[0].name')"
  touch go
  is_drained
  expect_equal "$(cat out/result out/result.partial | xargs)" "good 1"
  expect_text "$(job_output)" "was restarted"
  expect_text "$(job_output)" "out/result.partial"
}

test_a_killed_writers_file_in_a_persistent_buffer_is_partial_too() {
  mkdir out && echo good >out/state && hand_over
  submit <<'END'
#BB create_persistent name=db capacity=16MiB
#BB persistentdw name=db
#BB stage_out source=$BB_PERSISTENT_db destination=out
bash -c 'exec >$BB_PERSISTENT_db/state; echo half; kill -KILL $$'; echo whole >$BB_PERSISTENT_db/other
END
  is_drained
  expect_equal "$(cat out/{state,state.partial,other} | xargs)" "good half whole"
  eventually as_user bbctl persistent destroy db
}

test_an_older_jobs_late_drain_goes_beside_a_newer_result() {
  touch results
  local script=$'#BB buffer capacity=8MiB\n#BB stage_out source=$BB_JOB destination=results/all\necho $SLURM_JOB_NAME >$BB_JOB/result'
  submit --job-name=older --nodes=2 <<<"$script"
  eventually buffer_shows '.state == "held"'
  local older=$JOB
  rm results
  submit --job-name=newer <<<"$script"
  is_drained
  JOB=$older
  expect_exit 0 as_user bbctl retry "$JOB"
  expect_equal "$(cat results/all/result results/all/result.~1~ | xargs)" "newer older"
  expect_text "$(job_output)" "this job's file is '$PWD/results/all/result.~1~'"
}

test_wildcards_and_links_stage_what_they_name() {
  mkdir -p hub/{blobs,snapshots/a} && echo weights >hub/blobs/1 && ln -s ../../blobs/1 hub/snapshots/a/model && hand_over
  submit --nodes=2 <<'END'
#BB buffer capacity=8MiB
#BB dataset name=hub source=hub/snapshots/a
#BB stage_in source=hub/snapshots/? destination=$BB_JOB/in
#BB stage_out source=$BB_JOB/out/*.dat destination=data
#BB stage_out source=$BB_JOB/out destination=all exclude=*.dat
cd "$BB_JOB" && mkdir -p out/step9 && cp in/a/model out/1.dat && cp "$BB_DATASET_hub/model" out/2.dat
echo 9 >out/step9/state && ln -s "$BB_JOB/out/step9" out/latest && stat -c %F in/a/model "$BB_DATASET_hub/model" | uniq
END
  is_drained
  expect_equal "$(cat data/* all/latest/state | xargs) $(readlink all/latest)" "weights weights 9 step9"
  expect_equal "$(job_output)" "regular file"
  eventually as_user bbctl dataset evict hub
}

rights_in() { (cd "$1" && find . | sort | xargs getfacl --absolute-names); }

test_results_have_the_permissions_that_the_job_would_have_given_them() {
  mkdir -p {acl,plain}/{end,closed,itself} && hand_over
  setfacl --default --modify u:42002:rwX,o::- acl/*
  cat >write.sh <<'END'
mkdir -p "$1" && cd "$1" && mkdir sub && mkdir -m 700 private
echo 1 | tee file sub/file private/file chosen && chmod 604 chosen && head -c 33M /dev/zero >large
python3 -c 'import os; os.open("secret", os.O_CREAT, 0o600); os.open("read-only", os.O_CREAT, 0o444)'
END
  local mask kind
  for mask in 077 002; do
    submit --nodes=2 <<END
#BB buffer capacity=128MiB
#BB stage_out source=\$BB_JOB destination=acl/end/$mask/new
#BB stage_out source=\$BB_JOB destination=acl/closed/$mask/new when=closed
#BB stage_out source=\$BB_JOB destination=plain/end/$mask/new
#BB stage_out source=\$BB_JOB destination=plain/closed/$mask/new when=closed
umask $mask
for place in "\$BB_JOB" {acl,plain}/itself/$mask/new; do bash write.sh "\$place"; done
END
    is_drained
  done
  for kind in acl plain; do
    expect diff <(rights_in $kind/itself) <(rights_in $kind/end)
    expect diff <(rights_in $kind/itself) <(rights_in $kind/closed)
  done
}

test_a_private_directory_is_never_open_while_it_drains() {
  hold_buffer "buffer capacity=8MiB" 'stage_out source=$BB_JOB destination=out when=closed'
  on n2 'mkdir -m 700 private && mkdir later && echo 1 | tee private/file >later/file'
  eventually test -e out/private/file -a -e out/later/file
  on n2 'chmod 700 later && echo 1 >later/secret'
  eventually test -e out/later/secret
  expect_equal "$(stat -c %a out/private out/later | xargs)" "700 700"
  release_buffer
}

test_a_second_job_drains_into_a_read_only_directory_that_the_first_made() {
  local when run
  for when in end closed; do
    for run in 1 2; do
      submit <<END
#BB buffer capacity=8MiB
#BB stage_out source=\$BB_JOB/out destination=$when when=$when
mkdir -p \$BB_JOB/out/readonly && echo $run >\$BB_JOB/out/readonly/file && chmod 555 \$BB_JOB/out/readonly
END
      is_drained
      expect_equal "$(stat -c %a $when/readonly) $(ls -A $when/readonly) $(<$when/readonly/file)" "555 file $run"
    done
  done
}

test_a_destination_that_is_local_to_each_node_is_named_as_the_cause() {
  submit --nodes=2 <<'END'
#BB buffer capacity=8MiB
#BB stage_out source=$BB_JOB destination=/var/tmp
srun bash -c 'hostname >$BB_JOB/$SLURM_PROCID'
END
  eventually buffer_shows '.state == "held"'
  expect_text "$(job_output)" "'/var/tmp' is local to each node"
  expect_exit 0 as_user bbctl retry "$JOB" --destination rescue
  expect_equal "$(cd rescue/var/tmp && echo *)" "0 1"
}

run_test "$1"

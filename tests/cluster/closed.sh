#!/bin/bash
# stage_out when=closed, with real programs.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

holds() { [[ $(cat "$1") == "$2" ]]; }

test_no_marker_rename_or_link_shows_before_its_data() {
  cat >watch.py <<'END'
import os

def check(step, prefix):
    for rank in range(4):
        assert os.path.getsize(f"out/{prefix}{step}/{rank}") == 3 << 20, (step, rank)

while not os.path.exists("out/done.8"):
    for name in os.listdir("out") if os.path.exists("out") else []:
        kind, _, step = name.partition(".")
        if kind == "step":
            check(step, "step.")
        elif kind == "done":
            check(step, "plain.")
        elif name == "latest":
            check(os.readlink("out/latest"), "")
    os.sched_yield()
END
  cat >save.py <<'END'
import os, subprocess, sys

os.chdir(os.environ["BB_JOB"])
for step in range(1, 9):
    os.mkdir("tmp"), os.mkdir(f"plain.{step}")
    subprocess.run(["srun", "sh", "-c", f"head -c 3M /dev/urandom | tee tmp/$SLURM_PROCID >plain.{step}/$SLURM_PROCID"], check=True)
    os.rename("tmp", f"step.{step}")
    subprocess.run(["ln", "-sfn", f"step.{step}", "latest"], check=True)
    open(f"done.{step}", "w").close()
END
  submit --nodes=4 <<'END'
#BB buffer capacity=512MiB
#BB stage_out source=$BB_JOB destination=out when=closed
python3 save.py && until [[ -e release ]]; do sleep 0.1; done
END
  expect timeout "${CISTERN_TEST_TIMEOUT:-120}" nice python3 watch.py
  release_buffer
  expect_equal "$(readlink out/latest) $(job_output)" "step.8 "
  expect_equal "$(find out -mindepth 1 -maxdepth 1 | wc -l) $(buffer_status .drained_files)" "25 72"
  expect diff -r out/step.8 out/plain.8
}

test_a_killed_writer_never_replaces_a_good_copy() {
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=out when=closed'
  # The first has threads, and leaves its file to be closed by its exit. The second closes its own by an exec.
  on n2 'python3 -c "
import os, threading, time
threading.Thread(target=time.sleep, args=[99], daemon=True).start()
os.write(os.open(\"exited\", os.O_WRONLY | os.O_CREAT), b\"whole\")
os._exit(3)" || true'
  on n2 'python3 -c "
import os
os.write(os.open(\"replaced\", os.O_WRONLY | os.O_CREAT), b\"whole\")
os.execvp(\"true\", [\"true\"])"'
  on n3 'echo good >state; sh -c "exec >state; echo half; kill -KILL \$\$" || true; echo good >moved; touch marker'
  eventually test -e out/marker
  expect_equal "$(cat out/{exited,replaced,state})" "wholewholegood"

  on n4 'mv moved renamed && chmod 600 renamed && echo more >>exited'
  eventually holds out/exited wholemore
  expect_equal "$(stat -c %a out/renamed) $(cd out && echo *)" "600 exited marker renamed replaced state"
  release_buffer
  expect_equal "$(cat out/state out/state.partial | xargs)" "good half"
  expect_text "$(job_output)" "'\$BB_JOB/state' was never closed by its writer"
}

test_a_writer_that_is_killed_at_any_instant_leaves_no_short_file() {
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=out when=closed'
  cat >kill.py <<'END'
import itertools, os, random, signal, time
for writer in range(300):
    if (pid := os.fork()) == 0:
        for turn in itertools.count():
            file = os.open(f"{writer}-{turn % 2}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            os.write(file, b"whole")
            os.close(file)
    time.sleep(random.uniform(0, 0.01))
    os.kill(pid, signal.SIGTERM)
    os.waitpid(pid, 0)
END
  on n2 "python3 '$PWD/kill.py'"
  release_buffer
  expect test -n "$(find out -name '*.partial')"
  expect_equal "$(find out -type f ! -name '*.partial' ! -size 5c)" ""
}

test_draining_goes_on_after_the_leader_is_killed() {
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB/a destination=out when=closed exclude=*.tmp'
  on n2 'mkdir a && echo 1 >a/file && touch a/x.tmp'
  eventually holds out/file 1
  restart_worker_on n1
  eventually on n2 'echo 2 >a/file'
  eventually holds out/file 2
  release_buffer
  expect_equal "$(ls -A out)" file
}

test_a_requeued_lammps_job_resumes_from_what_it_has_closed() {
  submit_file "$EXAMPLES/lammps-requeue.sbatch" 1000000
  eventually test -e "melt/$JOB/500.restart"
  as_user scontrol requeue "$JOB"
  eventually job_is_pending
  local newest
  newest=$(find "melt/$JOB" -name '*.restart' -printf '%f\n' | sort -n | tail -1)
  eventually as_user scontrol update job="$JOB" starttime=now
  eventually test -e "melt/$JOB/$((${newest%.restart} + 250)).restart"
  as_user scancel "$JOB"
  finish CANCELLED
  expect_text "$(job_output)" "Going on from $newest"
}

run_test "$1"

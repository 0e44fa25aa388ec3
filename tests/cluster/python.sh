#!/bin/bash
# The Python package, as pip installs it. tests/python/ has what each launch checks.
# shellcheck disable=SC2016 # Some commands are for the job.
# shellcheck source=tests/cluster/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/cluster/manual.sh
source "$(dirname "$0")/manual.sh"

CHECKOUT=$(realpath "$(dirname "$0")/../..")
readonly PYTHON_BIN=$CISTERN_PREFIX/python/bin

python_site() {
  new_site --show "$CHECKOUT/build/python" --show "$CHECKOUT/tests/python" --show "$CISTERN_PREFIX/python" "$@"
}

# What a job script starts with. `launched RANKS COMMAND...` runs tests that come after others.
preamble() {
  cat <<END
set -e
export PATH=$PYTHON_BIN:\$PATH OMP_NUM_THREADS=1 CISTERN_TEST_LAUNCHES_BEFORE=0
pytest=(-m pytest -x) tests=$CHECKOUT/tests/python
torchrun=(python -m torch.distributed.run)
launched() {
  CISTERN_TEST_RANKS=\$1 CISTERN_TEST_DIR=\$(mktemp -d -p .) "\${@:2}"
  ((++CISTERN_TEST_LAUNCHES_BEFORE))
}
END
}

# job DIRECTIVE [sbatch's options] <COMMANDS: runs them to their end. Without a directive it has no buffer.
job() {
  submit "${@:2}" < <(echo "${1:+#BB $1}" && preamble && cat)
  CISTERN_TEST_TIMEOUT=240 finish COMPLETED
}

test_one_process_saves_arrays_and_tensors_with_a_buffer_and_without() {
  python_site
  job "buffer capacity=256MiB" <<<'launched 1 python "${pytest[@]}" "$tests"'
  job "" <<<'launched 1 python "${pytest[@]}" "$tests"'
}

test_arrays_are_saved_under_srun_torchrun_and_mpi4py_on_changing_numbers_of_ranks() {
  python_site
  job "buffer capacity=64MiB" --nodes=4 <<'END'
launched 4 srun python "${pytest[@]}" "$tests/ranks_arrays.py"
CISTERN_TEST_MPI=1 launched 3 srun -N 3 -n 3 python "${pytest[@]}" "$tests/ranks_arrays.py"
END
  job "" --nodes=3 <<'END'
CISTERN_TEST_LAUNCHES_BEFORE=2
launched 3 srun python "${pytest[@]}" "$tests/ranks_arrays.py"
launched 2 "${torchrun[@]}" --standalone --nproc-per-node=2 "${pytest[@]}" "$tests/ranks_arrays.py"
END
  expect_equal "$(find . -name '.cistern-meeting-*')" ""
}

test_tensors_are_saved_under_srun_and_torchrun_on_changing_numbers_of_ranks() {
  python_site
  job "buffer capacity=64MiB" --nodes=4 <<'END'
export MASTER_ADDR=$SLURMD_NODENAME MASTER_PORT=29400 WORLD_SIZE=4
launched 4 srun bash -c 'RANK=$SLURM_PROCID exec "$@"' rank python "${pytest[@]}" "$tests/ranks_tensors.py"
END
  job "" <<'END'
CISTERN_TEST_LAUNCHES_BEFORE=1
launched 3 "${torchrun[@]}" --standalone --nproc-per-node=3 "${pytest[@]}" "$tests/ranks_tensors.py"
END
}

test_tensors_drain_though_every_rank_is_killed_as_the_save_returns() {
  python_site
  cat >trainer.py <<'END'
import os, cistern, cistern.torch, torch, torch.distributed.checkpoint as dcp
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
writer = cistern.torch.Writer(cistern.Checkpoint("model", destination="saved"), 7)
dcp.save({f"w{rank}": torch.full((8_000_000,), rank + 1)}, storage_writer=writer)
os.kill(os.getpid(), 9)
END
  job "buffer capacity=512MiB" --nodes=2 <<'END'
export MASTER_ADDR=$SLURMD_NODENAME MASTER_PORT=29400 WORLD_SIZE=2
srun bash -c 'RANK=$SLURM_PROCID exec python trainer.py' || echo "killed with $?"
END
  expect_text "$(job_output)" "killed with 137"
  as_user bbctl wait "$JOB"
  expect_equal "$("$PYTHON_BIN/python" -W ignore -c '
import sys, torch, torch.distributed.checkpoint as dcp
sys.modules["cistern"] = None
state = {name: torch.zeros(8_000_000, dtype=torch.int64) for name in ("w0", "w1")}
dcp.load(state, checkpoint_id="saved/model/latest")
print(*(int(each.sum()) for each in state.values()))')" "8000000 16000000"
}

last_saved() { sed -n 's/^saved step \([0-9]*\).*/\1/p' "$JOB.out" | tail -n 1; }
has_saved_beyond() { (($(last_saved) > $1)); }

test_training_that_is_preempted_three_times_ends_with_the_weights_of_one_that_is_not() {
  python_site --edit 'printf "%s\n" PreemptType=preempt/partition_prio PreemptMode=REQUEUE \
    "PartitionName=urgent Nodes=ALL PriorityTier=2" >>slurm.conf'
  cp "$EXAMPLES"/fashion* .
  "$PYTHON_BIN/python" fashion_files.py images
  expect_equal "$(find images -type f | wc -l)" 60000
  local path=--export=ALL,PATH=$PYTHON_BIN:$PATH step=0 preemption
  # It has no end in sight until the last preemption, so that none can come too late.
  echo --steps=1000000 >arguments
  submit_file "$path" fashion.sbatch @arguments --save-every=50
  for preemption in 1 2 3; do
    eventually has_saved_beyond "$step"
    as_user sbatch --quiet --wait --partition=urgent --nodes=4 --exclusive --output=/dev/null --wrap true
    eventually job_is_pending
    step=$(last_saved)
    ((preemption < 3)) || echo --steps=$((step + 100)) >arguments
    restart_soon
  done
  finish COMPLETED
  local preempted
  preempted=$(job_output)
  expect_equal "$(grep -c 'DUE TO PREEMPTION.*JOB\|JOB.*DUE TO PREEMPTION' <<<"$preempted")" 3
  expect_equal "$(grep -c '^resumed at step' <<<"$preempted")" 3
  expect_text "$preempted" "resumed at step $step"

  submit_file "$path" --job-name=uninterrupted fashion.sbatch @arguments
  finish COMPLETED
  expect_not grep -q resumed "$JOB.out"
  expect_text "$preempted" "$(grep -E '^weights [0-9a-f]{64}$' "$JOB.out" || echo no weights)"
  expect grep -qE "^saved step $((step + 100)), loss 0\.[0-7]" "$JOB.out" # Chance would give 2.3.
  as_user bbctl wait "$JOB"
  as_user bbctl dataset evict fashion
}

test_the_script_that_opens_the_manuals_page_works() {
  python_site
  follow_opening python.md PATH="$PYTHON_BIN:$PATH"
  expect_equal "$(<heat.out)" 200.0
}

run_test "$1"

#!/bin/bash
# Every way to ask Slurm for a job gives the same buffer, or a clear refusal. It runs with the Lua
# adapters and without.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly PLAN='#BB buffer capacity=16MiB
#BB stage_in source=input destination=$BB_JOB
#BB stage_out source=$BB_JOB/result destination=results/%x'
readonly -a OPTIONS=(--bb-capacity=16MiB --bb-stage-in=input '--bb-stage-out=result,results/%x')
readonly WORK_IN_BUFFER='cd "$BB_JOB" && { cat input; df -B1M --output=size . | tail -1; } | xargs >result'

prepare() {
  echo staged >input
  echo "$PLAN" >plan
  printf '%s\n' '#!/bin/bash' "$WORK_IN_BUFFER" >bare.sh
  chmod +x bare.sh
}
expect_results() {
  eventually queue_is_empty
  local name
  for name in "$@"; do expect_equal "$name $(<"results/$name")" "$name staged 16"; done
}

test_sbatch_takes_a_script_standard_input_a_plan_or_options() {
  prepare
  printf '%s\n' '#!/bin/bash' "$PLAN" "$WORK_IN_BUFFER" >script.sh
  printf '%s\n' '#!/bin/bash' "${OPTIONS[@]/#/#SBATCH }" "$WORK_IN_BUFFER" >options.sh
  { printf '\xEF\xBB\xBF' && sed 's/$/\r/; s/^#BB //' plan; } >windows
  as_user sbatch -N2 -J script script.sh
  as_user sbatch -N2 -J input <script.sh
  as_user sbatch -N2 -J bbf --bbf=plan bare.sh
  as_user sbatch -N2 -J bb --bb="$PLAN" --wrap="$WORK_IN_BUFFER"
  as_user sbatch -N2 -J plan --bb-plan=windows bare.sh
  as_user sbatch -N2 -J wrap "${OPTIONS[@]}" --wrap="$WORK_IN_BUFFER" --export=NONE
  as_user sbatch -N2 -J lines options.sh
  sed -i s/16MiB/1GiB/ script.sh
  as_user sbatch -N2 -J override --bb-capacity=16MiB script.sh
  expect_results script input bbf bb plan wrap lines override
  expect_equal "$(as_user bbctl check options.sh --json | jq .capacity_bytes)" 16777216
}

test_salloc_and_srun_take_a_plan_or_options() {
  prepare
  as_user srun -J srun "${OPTIONS[@]}" ./bare.sh
  as_user srun -J bbf --bbf=plan ./bare.sh
  as_user srun -J datawarp --bb="capacity=16MiB access=striped type=scratch" "${OPTIONS[@]:1}" ./bare.sh
  as_user salloc -N2 -J salloc "${OPTIONS[@]}" srun -N1 -n1 ./bare.sh
  as_user salloc -N2 -J bb --bb="$PLAN" srun -N1 -n1 ./bare.sh
  expect_results srun bbf datawarp salloc bb
}

test_the_shell_of_salloc_has_the_variables_of_its_buffer() {
  prepare
  expect_equal "$(as_user salloc -Q "${OPTIONS[@]:0:2}" sh -c 'srun ls "$BB_JOB"')" input
  expect_equal "$(as_user salloc -Q --bb='capacity=8MiB access_mode=private' \
    sh -c 'srun touch "$BB_LOCAL/file" && srun ls "$DW_JOB_PRIVATE"')" file
  expect_equal "$(as_user salloc -Q sh -c 'echo "[$BB_JOB]"')" "[]"
  eventually queue_is_empty
}

test_a_wrong_option_is_refused_where_it_is_typed() {
  expect_exit 1 as_user sbatch --bb-capacity=lots --wrap=true
  expect_text "$SAID" "--bb-capacity: 'lots' is not a size"
  expect_exit 1 as_user salloc --bb-capacity=1G --bb-stage-out=/out,results true
  expect_text "$SAID" "keep the shell from \$BB_JOB"
  printf '#BB buffer capacity=1G\n\n#BB stagein\n' >plan
  expect_exit 1 as_user srun --bb-plan=plan true
  expect_text "$SAID" "--bb-plan, line 3: unknown directive 'stagein'"
  expect_exit 1 as_user salloc srun --bb-capacity=1G true
  expect_text "$SAID" "a buffer belongs to a whole job"
  # With its PMIx plugin, the srun of Slurm 22.05 can hang as such a job's parts end together.
  expect_not as_user srun --mpi=none --bb-capacity=16MiB -n1 touch ran : -n1 true 2>said
  expect_text "$(<said)" "a heterogeneous job cannot have a buffer"
  expect_not test -e ran
  eventually queue_is_empty
}

test_a_job_that_another_submits_inherits_no_buffer() {
  submit --bb-capacity=16MiB <<<'srun sbatch --output=inner.out --wrap "echo \"[\$BB_JOB]\""'
  finish COMPLETED
  eventually queue_is_empty
  expect_equal "$(<inner.out)" "[]"
}

test_each_task_of_an_array_has_its_own_buffer() {
  submit --array=1-8 --exclude='n[3-4]' <<'END'
#BB buffer capacity=8MiB
#BB stage_out source=$BB_JOB destination=tasks/%a
touch "$BB_JOB/from-$SLURM_ARRAY_TASK_ID"
END
  eventually queue_is_empty
  expect_equal "$(echo tasks/*/*)" "$(for i in {1..8}; do echo "tasks/$i/from-$i"; done | xargs)"
}

test_a_datawarp_script_with_lists_runs_unchanged() {
  mkdir -p "in dir" && echo one >"in dir/a" && echo two >b
  printf '\xEF\xBB\xBF"in dir"\t$DW_JOB_STRIPED/dir\r\n\r\n# Why.\r\n%s/b ${DW_JOB_STRIPED}b' "$PWD" >in.list
  printf '%s\n' '$DW_JOB_STRIPED/both results/%j' >out.list
  submit --nodes=2 <<END
#DW jobdw capacity=1.5GB access_mode=striped type=scratch pool=wlm_pool
#DW stage_in source=$PWD/in.list type=list
#DW stage_out source=$PWD/out.list type=list
cat \${DW_JOB_STRIPED}dir/a \$DW_JOB_STRIPED/b >\$DW_JOB_STRIPED/both
END
  finish COMPLETED
  expect_equal "$(xargs <"results/$JOB")" "one two"
}

run_test "$1"

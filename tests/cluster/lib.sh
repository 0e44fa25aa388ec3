# What the cluster tests share. CTest sets the CISTERN_ variables.
# shellcheck shell=bash
set -euo pipefail

export PATH=$CISTERN_PREFIX/bin:$PATH
readonly SANDBOX=$CISTERN_SANDBOX
declare -rx EXAMPLES=$CISTERN_PREFIX/share/cistern/examples
readonly NODES=(n1 n2 n3 n4)
FIXTURE=$(realpath "$(dirname "${BASH_SOURCE[0]}")/sandbox.sh")

fail() {
  echo "FAILED: $*" >&2
  local file
  for file in ./*.out; do [[ ! -f $file ]] || tail -v -n 30 "$file" >&2; done
  tail -n 8 "$SANDBOX"/log/{coordinator,n?.bbd}.log >&2
  exit 1
}

expect() { "$@" || fail "expected: $*"; }

# says_no COMMAND...: true only if it exits with 1, as test, grep and pgrep do for "no". Another status is
# the command's own failure, and so is that of a <(...) that it reads. Neither shows that a thing is absent.
says_no() {
  local reader='' status=0
  [[ " $*" != *' /dev/fd/'* ]] || reader=$!
  "$@" || status=$?
  [[ $status == 1 ]] && { [[ -z $reader ]] || wait "$reader"; }
}
expect_not() { says_no "$@" || fail "expected a plain no from: $*"; }

# prints_nothing COMMAND...: and succeeds.
prints_nothing() {
  local printed
  printed=$("$@") && [[ -z $printed ]]
}

# A command that fails prints nothing too, so the last $(...) in the arguments must have succeeded.
expect_equal() {
  local status=$?
  [[ $1 == "$2" ]] || fail "expected '$2', but got '$1'"
  [[ -n $2 || $status == 0 ]] || fail "expected no output, but its command failed with status $status"
}
expect_text() { [[ $1 == *"$2"* ]] || fail "expected '$2' in '$1'"; }

# expect_exit STATUS COMMAND...: leaves what the command printed in $SAID.
expect_exit() {
  local status=0
  SAID=$("${@:2}" 2>&1) || status=$?
  [[ $status == "$1" ]] || fail "expected status $1 from '${*:2}', but got $status: $SAID"
}

eventually() {
  local deadline=$((SECONDS + ${CISTERN_TEST_TIMEOUT:-120}))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || fail "never happened: $*"
    sleep 0.1
  done
}

# in_sandbox [bb-sandbox exec's options] -- COMMAND...: runs in this test's directory.
in_sandbox() {
  local -a options=()
  while [[ $1 != -- ]]; do options+=("$1") && shift; done
  bb-sandbox exec "$SANDBOX" "${options[@]}" -- env --chdir="$PWD" "${@:2}"
}
queue_is_empty() { prints_nothing as_user squeue -h; }
as_user() { in_sandbox -- "$@"; }
as_root_on() { in_sandbox --root --node "$1" -- "${@:2}"; }
# on NODE SCRIPT: as the user, in the buffer of $JOB.
on() { in_sandbox --node "$1" -- env --chdir="$BUFFER" bash -euc "$2"; }

# Files that the test makes are the user's.
hand_over() { chown -R --reference="$SANDBOX/pfs" .; }

# submit [sbatch's options] <SCRIPT-WITHOUT-ITS-FIRST-LINE: sets $JOB.
submit() {
  { echo '#!/bin/bash' && cat; } >job.sh
  submit_file "$@" job.sh
}
submit_file() { JOB=$(as_user sbatch --parsable --output=%j.out "$@"); }

# submit_actor [sbatch's options] <COMMANDS: a job that checkpoints to ./saved, and has ./actor.
submit_actor() {
  [[ -e actor ]] || cp "$CISTERN_PROGRAMS/actor" .
  submit "$@" < <(printf '#BB %s\n' "buffer capacity=64MiB" "checkpoint destination=saved" && cat)
}
# mpi_actor RANKS STEP...: runs it with no buffer.
mpi_actor() {
  [[ -e actor ]] || cp "$CISTERN_PROGRAMS/actor" .
  as_user mpirun --oversubscribe -n "$1" ./actor "${@:2}"
}

# run_contract CATCH-FILTER [BUFFER-KEY [SBATCH-OPTION]]: the POSIX suite, on four nodes.
run_contract() {
  cp "$CISTERN_PROGRAMS/posix_contract" .
  submit --nodes=4 "${@:3}" <<<"#BB buffer capacity=256MiB ${2:-}"$'\n'"srun --kill-on-bad-exit=0 ./posix_contract '$1'"
  finish COMPLETED
  expect_equal "$(job_output | grep -c 'All tests passed')" 4
}

# prepare_heat "SIDE STEPS STEPS-BETWEEN-SAVES": builds the example, as its user would.
# shellcheck disable=SC2016 # For the user's shell.
prepare_heat() {
  mkdir inputs
  echo "$1" >inputs/parameters
  cp "$EXAMPLES"/heat.{c,sbatch} .
  hand_over
  as_user sh -c 'mpicc -O2 heat.c -o heat $(pkg-config --cflags --libs ckpt)'
}

job_start() { as_user env SLURM_TIME_FORMAT=%s squeue -h -t all -j "$JOB" -o %S; }
job_state() { as_user squeue -h -t all -j "$JOB" -o %T; }
job_is_over() { [[ $(job_state) =~ ^(COMPLETED|FAILED|CANCELLED|TIMEOUT|NODE_FAIL)$ ]]; }
job_is_pending() { [[ $(job_state) == PENDING ]]; }
job_was_requeued() { as_user scontrol show job "$JOB" | grep -E "Restarts=[1-9]"; }
job_is_older_than() { (($(date +%s) - $(job_start) > $1)); }

# restart_soon: cuts short the two minutes that a requeued job waits. Within two seconds of any job's
# start or end, slurmd may still remember the last run, and then skips the prolog.
restart_soon() {
  eventually job_is_pending
  eventually as_user scontrol update job="$JOB" starttime=now+3
}
job_output() { cat "$JOB.out"; }
# finish STATE: waits for $JOB and its epilogs.
finish() {
  eventually job_is_over
  expect_equal "$(job_state)" "$1"
}

# buffer_status JQ-FILTER
buffer_status() { as_user bbctl status "$JOB" --json | jq -c -r ".buffers[-1] | $1"; }
buffer_shows() {
  local answer
  answer=$(buffer_status "$1") || return 2
  [[ $answer == true ]]
}

# hold_buffer DIRECTIVE...: starts a job on all nodes that waits for release_buffer. Sets $BUFFER.
hold_buffer() {
  rm -f buffer release
  submit --nodes=4 --exclusive ${SBATCH_FLAGS:+"$SBATCH_FLAGS"} < <(
    printf '#BB %s\n' "$@"
    # shellcheck disable=SC2016 # For the job, whose node may cache a missing name, but not a listing.
    echo 'echo "$BB_JOB" >buffer; until compgen -G "releas[e]" >/dev/null; do sleep 0.1; done'
  )
  eventually test -s buffer
  BUFFER=$(<buffer)
}
release_buffer() {
  touch release
  finish COMPLETED
}

worker_on() { buffer_status ".nodes[] | select(.name == \"$1\") | .worker_pid"; }

restart_worker_on() {
  local pid
  pid=$(worker_on "$1")
  as_root_on "$1" kill -KILL "$pid"
  eventually buffer_shows ".nodes[] | select(.name == \"$1\") | .worker_pid != $pid"
}

# The sandbox starts a daemon again after a second, as a service manager would.
kill_daemon() { signal_daemon KILL "$@"; }
# shellcheck disable=SC2016 # For the node.
signal_daemon() { in_sandbox --root "${@:3}" -- bash -c 'kill "-$0" "$(pgrep --ns $$ --nslist pid -fx "$1")"' "$1" "$2"; }
# keep_daemon_down COMMAND [--node NAME], and let_daemon_start [--node NAME].
# shellcheck disable=SC2016 # For the node.
keep_daemon_down() {
  in_sandbox --root "${@:2}" -- bash -ec 'pid=$(pgrep --ns $$ --nslist pid -fx "$0")
    ps -o ppid= "$pid" | xargs >/run/starter; kill -STOP "$(</run/starter)"; kill -KILL "$pid"' "$1"
}
# shellcheck disable=SC2016 # For the node.
let_daemon_start() { in_sandbox --root "$@" -- bash -c 'kill -CONT "$(</run/starter)"'; }

# Backfill's mark on a node that it has planned a job for outlasts that job, until its next pass.
node_states() { as_user sinfo -h -N -o '%N %t' "$@" | uniq | sed 's/.* //; s/^plnd$/idle/' | xargs; }
expect_all_nodes_idle() { expect_equal "$(node_states --all)" "idle idle idle idle"; }

# Slurm is told, as it would find out by itself after SlurmdTimeout. It takes up to a second to count a
# node's last answer, and that would bring the node back.
mark_down() { sleep 1.5 && in_sandbox --root -- scontrol update nodename="$1" state=down reason=lost; }
lose_node() {
  bb-sandbox kill-node "$SANDBOX" "$@"
  mark_down "$1"
}
node_is_back() { in_sandbox --root -- scontrol update nodename="$1" state=resume; [[ $(node_states -n "$1") == idle ]]; }
revive_node() {
  bb-sandbox start-node "$SANDBOX" "$1"
  eventually is_cleaned "$1"
  eventually node_is_back "$1"
}
is_cleaned() { prints_nothing find "$SANDBOX/devices/$1" "$SANDBOX/state/$1/cistern/ledger" -mindepth 1; }

# fault KIND [PATTERN]: on a sandbox with --cache, for paths under this test's directory. See bb-sandbox.
fault() { bb-sandbox fault "$SANDBOX" "$1" "$PWD/${2:-*}"; }

has_lines() { [[ $(wc -l <"$1") == "$2" ]]; }
has_no_buffers() { [[ $(as_user bbctl status) == "no buffers" ]]; }

expect_nothing_left() {
  [[ -e $SANDBOX/etc/bbd.toml ]] || return 0
  local node
  for node in "${NODES[@]}"; do
    # shellcheck disable=SC2016 # For the node.
    expect_equal "$(as_root_on "$node" bash -c '
      grep fuse.cistern /proc/mounts; pgrep -a bb-worker
      find /run/cistern "$@" -mindepth 1 ! -name bbd.sock' find \
      "$SANDBOX/devices/$node" "$SANDBOX/state/$node/cistern/ledger" 2>&1)" ""
  done
  expect_equal "$(as_user bbctl status)" "no buffers"
  expect_all_nodes_idle
}

# A held buffer would keep its job in the queue, and fail the lane's later tests too.
clean_up() {
  trap - ERR
  fault none
  in_sandbox --root -- scancel --user=bbuser
  local job
  for job in $(in_sandbox --root -- bbctl status --json | jq '.buffers[] | select(.state == "held" or .state == "kept") | .job'); do
    in_sandbox --root -- bbctl discard "$job"
  done
  cd / && rm -rf "$WORK"
}

enter_work_directory() {
  WORK=$(mktemp -d -p "$SANDBOX/pfs")
  cd "$WORK"
  chmod 755 . && hand_over
}

# What the SCR and VELOC layers export beside their API.
intercepted_names() {
  printf '%s\n' cistern_intercept {read,write}{,v} p{read,write}{,64,v,v64,v2,v64v2} __{read,pread,pread64}_chk \
    {mmap,sendfile,fcntl}{,64} splice copy_file_range
}

# new_site [bb-sandbox up's options]: comes first in a test whose lane has no sandbox.
new_site() {
  cd /
  trap 'cd / && bash "$FIXTURE" down' EXIT
  bash "$FIXTURE" up "$@"
  enter_work_directory
}

# Runs one test function in a directory of its own. Whatever it did, it must leave the nodes clean.
run_test() {
  if [[ $CISTERN_SETUP ]]; then
    enter_work_directory
    trap clean_up EXIT
  fi
  set -o errtrace
  trap '((BASH_SUBSHELL)) || fail "${FUNCNAME[*]} (lines $LINENO ${BASH_LINENO[*]}): $BASH_COMMAND"' ERR
  "$1"
  expect_nothing_left
}

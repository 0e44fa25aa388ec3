#!/bin/bash
# Installs the Debian package on three emulated machines as docs/installation.md says, and runs jobs
# there. They have what a sandbox lacks: systemd, cgroup v2, NFS with root_squash, and Soft-RoCE.
#   guests.sh DIRECTORY, as root on Debian 12, after tests/run.sh. DIRECTORY keeps their image.
# shellcheck disable=SC2016
set -euo pipefail
if (($# != 1 || EUID != 0)); then echo "usage, as root: guests.sh DIRECTORY" >&2 && exit 2; fi
CHECKOUT=$(realpath "$(dirname "$0")/../..") WORK=$(realpath -m "$1")
CISTERN_PREFIX=/usr CISTERN_SANDBOX=$WORK CISTERN_TEST_TIMEOUT=900
# shellcheck source=tests/cluster/lib.sh
source "$CHECKOUT/tests/cluster/lib.sh"
# shellcheck source=tests/release/debian-suite.sh
source "$CHECKOUT/tests/release/debian-suite.sh"
# shellcheck source=tests/release/guest/machines.sh
source "$CHECKOUT/tests/release/guest/machines.sh"

fail() {
  echo "FAILED: $*" >&2
  local name
  for name in slurmctl n1; do as_root_on "$name" 'journalctl -n 30 -t bbd -t slurmd -t slurmctld' >&2 || true; done
  as_user 'tail ./*.out' >&2
  exit 1
}

# A guest is too slow to be asked ten times a second.
eventually() {
  local deadline=$((SECONDS + CISTERN_TEST_TIMEOUT))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || fail "never happened: $*"
    sleep 3
  done
}

prepare() {
  local build=$CHECKOUT/build/release
  "$CHECKOUT/conf/install-packages.sh" bootstrap guests package
  make_root
  rm -rf "$WORK/package"
  env --chdir="$build" cpack -B "$WORK/package"
  install -d -o 42001 -m 700 "$WORK/root/srv/pfs/user"
  mpicc -O2 "$CHECKOUT/examples/heat.c" -o "$WORK/root/srv/pfs/user/heat" -I"$CHECKOUT/libckpt/include" -L"$build/lib" -lckpt
  cp "$CHECKOUT/tests/release/guest/heat.sbatch" "$WORK/root/srv/pfs/user"
  echo "258 45 10" >"$WORK/root/srv/pfs/user/parameters"
  make_image "$WORK"/package/cistern_*.deb
}

start_the_site() {
  boot_all
  expect as_root_on slurmctl 'echo "/srv/pfs *(rw,sync,root_squash,no_subtree_check,fsid=0)" >/etc/exports
    printf "[nfsd]\ngrace-time=10\nlease-time=30\n" >/etc/nfs.conf; systemctl start nfs-server'
  local name
  for name in slurmctl n1 n2; do
    expect as_root_on "$name" 'mount --mkdir -t nfs4 slurmctl:/ /pfs
      test "$(stat -fc %T /sys/fs/cgroup)" = cgroup2fs && ! ls /pfs/user 2>/dev/null'
  done
}

# step NUMBER: that one's commands, as the page says to read them for the package.
step() {
  awk -v heading="## $1." '/^##/ {wanted = index($0, heading) == 1}
    /^```/ {inside = $0 == "```bash"; next} wanted && inside' "$CHECKOUT/docs/installation.md" |
    sed 's#/usr/local#/usr#; s/=1430511/=1000/'
}

follow_the_installation_page() {
  local name
  for name in slurmctl n1 n2; do
    expect as_root_on "$name" "$(step 2)"
    # Soft-RoCE has shorter queues than ofi_rxm asks for by default.
    expect as_root_on "$name" 'echo FI_UNIVERSE_SIZE=16 >/etc/cistern/bbd.env'
  done
  expect as_root_on slurmctl "$(step 3)"
  for name in n1 n2; do expect as_root_on "$name" "$(step 4)"; done
  eventually as_root_on slurmctl "$(step 5)"
  expect_exit 0 as_root_on n1 "$(step 5)"
  expect_text "$SAID" "verbs;ofi_rxm on rxe0"
  expect_exit 0 as_user "$(step 6)"
  expect_equal "$(tail -n 1 <<<"$SAID")" hello
}

rdma_packets_of() { as_root_on "$1" 'cat /sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts'; }
is_protected() { as_user "bbctl status $1 --json | jq -e '.buffers[-1].exposed_bytes == 0'"; }

cgroup_of_worker() { as_root_on n1 'cat "/sys/fs/cgroup$(cut -d: -f3 "/proc/$(pgrep bb-worker)/cgroup")/"'"$1"; }

start_a_job_beside_a_worker_that_lingers() {
  local job
  job=$(as_user 'sbatch --parsable -w n1 --bb-capacity=16MiB --bb-stage-out=file,closed/ --wrap "touch \$BB_JOB/file; mkdir -p closed; chmod 0 closed"')
  eventually as_user "bbctl status $job | grep held"
  expect_equal "$(cgroup_of_worker memory.max)" max
  expect as_user 'srun -w n1 true'
  expect_equal "$(cgroup_of_worker cpu.weight)" 10
  expect as_user "chmod 700 closed && bbctl retry $job && bbctl wait $job && ls closed/file"
  expect_equal "$(as_root_on n1 'systemctl list-units --all --no-legend "cistern-*.scope"')" ""
}

lose_a_node_under_the_main_job() {
  expect as_user 'sbatch --wait --job-name=whole heat.sbatch'
  local job packets
  packets=$(rdma_packets_of n2)
  job=$(as_user 'sbatch --parsable --job-name=crashed heat.sbatch 30')
  eventually as_user 'ls | grep -x died'
  eventually is_protected "$job"
  expect test $(($(rdma_packets_of n2) - packets)) -gt 500
  expect as_user '! test -e checkpoints/crashed/heat/latest'

  expect_equal "$(cgroup_of_worker memory.max)" $((600 << 20))
  expect_text "$(as_root_on n1 'systemctl list-units --type=scope')" "cistern-$job.0-"
  expect_text "$(as_root_on n1 'journalctl -t bbd')" "bb-worker $job.0: fabric: verbs;ofi_rxm"
  expect as_root_on n1 'worker=$(pgrep bb-worker); systemctl restart bbd; sleep 5; test "$(pgrep bb-worker)" = "$worker"'

  pull_plug n2
  expect as_root_on slurmctl 'scontrol update nodename=n2 state=down reason=lost'
  eventually as_user "scontrol show job $job | grep JobState=PENDING && scontrol update job=$job starttime=now+10"
  eventually as_user 'test -z "$(squeue -h)"'
  expect_text "$(as_user 'cat crashed.out')" "resumed at step 30"
  expect as_user 'cmp results/{whole,crashed}/plate && bbctl verify checkpoints/crashed/heat/latest'
}

if (($$ != 1)); then
  mkdir -p "$WORK"
  prepare
  exec unshare --net --pid --fork --mount-proc --kill-child "$0" "$WORK"
fi
start_the_site
follow_the_installation_page
start_a_job_beside_a_worker_that_lingers
lose_a_node_under_the_main_job
echo "It passed on three guests, over verbs and NFS, under systemd"

#!/bin/bash
# Upgrades Debian 13 to sid, and so Slurm, under a running job, and then follows the administrator's page.
#   clean-debian.sh trixie ROOT tests/release/slurm-upgrade.sh, after which ROOT is a sid
# shellcheck disable=SC2016
if [[ ! -e /etc/cistern-clean-trixie ]]; then
  echo "This upgrades the whole system, so it runs only as: clean-debian.sh trixie ROOT $0" >&2
  exit 2
fi
CHECKOUT=$(realpath "$(dirname "$0")/../..")
export CISTERN_PREFIX=/opt/cistern CISTERN_SANDBOX=/var/tmp/lab CISTERN_SETUP=
# shellcheck source=tests/cluster/lib.sh
source "$CHECKOUT/tests/cluster/lib.sh"
# shellcheck source=tests/cluster/manual.sh
source "$CHECKOUT/tests/cluster/manual.sh"

install_cistern() (
  cd "$CHECKOUT"
  rm -rf build/release
  conf/install-packages.sh build run sandbox test
  cmake --preset release -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  cmake --build --preset release --target cistern_product --parallel "$(nproc)"
  cmake --install build/release --prefix "$CISTERN_PREFIX" >/dev/null
)

upgrade_debian() {
  local libslurm
  libslurm=$(dpkg-query --search '*/libslurm.so.*' | awk -F : 'END {print $1}')
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin /usr/sbin/policy-rc.d
  mv /etc/cistern-clean-{trixie,sid}
  sed -i 's/\btrixie\b/sid/' /etc/apt/sources.list
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get full-upgrade -qq --yes --no-install-recommends >/dev/null
  apt-get purge -qq --yes "$libslurm" >/dev/null
}

test_slurm_is_upgraded_under_a_running_job() {
  install_cistern
  new_site --edit 'sed -i "/^MpiDefault/d" slurm.conf' # sid's Slurm has no PMIx.
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n2 'echo before >file'
  local running=$JOB before node
  before=$(as_user sinfo --version)

  upgrade_debian
  restart_unit slurmctld
  for node in "${NODES[@]}"; do restart_unit slurmd --node "$node"; done
  restart_unit bbd-coordinator
  restart_unit bbd --node n4
  expect test "$(as_user sinfo --version)" != "$before"
  on n3 'echo between >>file'
  touch release
  expect_equal "$(as_user timeout 120 srun --nodes=4 echo plain | xargs)" "plain plain plain plain"
  submit --bb-capacity=8MiB --bb-stage-out=file,later <<<'echo later >"$BB_JOB/file"'
  expect job_is_pending

  install_cistern
  eventually as_user bbctl status
  follow_procedure "Upgrading Cistern" 1
  for node in "${NODES[@]}"; do eventually as_root_on "$node" pgrep -x bbd && follow_procedure "Upgrading Cistern" 2 --node "$node"; done
  CISTERN_TEST_TIMEOUT=600 eventually queue_is_empty
  finish COMPLETED
  JOB=$running finish COMPLETED
  expect_equal "$(cat results/file later | xargs)" "before between later"
  eventually as_root_on n4 bbctl doctor
  echo "It passed, from $before to $(as_user sinfo --version)"
}

run_test test_slurm_is_upgraded_under_a_running_job

# What the release tests share. The script that sources this has set CISTERN_PREFIX, and starts anew
# in namespaces of its own, where it installs into a throw-away copy of this machine.
# shellcheck shell=bash
set -euo pipefail

if ((EUID != 0)); then
  echo "${0##*/}: this needs root, for its namespaces; use sudo" >&2
  exit 1
fi
(($$ == 1)) || exec unshare --mount --net --ipc --pid --fork --mount-proc --kill-child bash "$0" "$@"

CHECKOUT=$(realpath "$(dirname "$0")/../..")
CISTERN_SANDBOX=/tmp/lab
# shellcheck source=tests/release/root.sh
source "$CHECKOUT/tests/release/root.sh"
# shellcheck source=tests/cluster/lib.sh
source "$CHECKOUT/tests/cluster/lib.sh"
# shellcheck source=tests/release/uses.sh
source "$CHECKOUT/tests/release/uses.sh"

readonly ROOT=/run/copy/root
MANUAL=$(<"$CHECKOUT/docs/installation.md")

# Lays $ROOT over this machine's root. What is written there stays in memory, and ends with the test.
# In place of the checkout it has an empty directory, so there is no build tree either.
copy_machine() {
  umask 022
  ip link set lo up
  mount -t tmpfs -o mode=755 tmpfs /run
  mkdir -p /run/copy/{changes,work,root}
  mount -t overlay -o lowerdir=/,upperdir=/run/copy/changes,workdir=/run/copy/work overlay "$ROOT"
  furnish "$ROOT"
  mount -t tmpfs tmpfs "$ROOT/tmp"
  mount --mkdir -t tmpfs -o mode=755 tmpfs "$ROOT$CHECKOUT"
  cp /etc/hosts "$ROOT/etc"
  cp -r "$CHECKOUT/tests/release/outside" "$ROOT/tmp"
}

# The Python that the tests use lies in the build tree, and is mounted as /opt/python.
mount_python() {
  bind_mount "$ROOT" "$(realpath "$CHECKOUT/build/python")" /opt/python
  mount -o remount,bind,ro "$ROOT/opt/python"
}

enter_machine() {
  move_into "$ROOT"
  unset LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH TMPDIR SLURM_CONF CISTERN_CONF
  export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
  mkdir /tmp/work && cd /tmp/work
}

# follow HEADING: runs, in the checkout, the commands that docs/installation.md has under that heading.
follow() {
  local commands
  commands=$(awk -v heading="### $1" '/^##/ {wanted = $0 == heading}
    /^```/ {inside = $0 == "```bash"; next} wanted && inside' <<<"$MANUAL")
  expect test -n "$commands"
  expect env --chdir="$CHECKOUT" nice bash -ec "$commands"
}

remove_checkout() {
  expect_equal "$(findmnt --noheadings --output FSTYPE "$CHECKOUT")" tmpfs
  find "$CHECKOUT" -xdev -mindepth 1 -delete
}

# run_release_test FUNCTION
run_release_test() {
  set -o errtrace
  trap '((BASH_SUBSHELL)) || fail "${FUNCNAME[*]} (lines $LINENO ${BASH_LINENO[*]}): $BASH_COMMAND"' ERR
  copy_machine
  "$1"
}

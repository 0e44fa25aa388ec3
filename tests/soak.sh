#!/bin/bash
# Mixed jobs of two users on a sandbox, with random cancellations and worker kills. It needs root.
#
#   tests/soak.sh [SECONDS [SEED [STORY]...]]    # 1800, a random seed and all stories by default
#
# It builds Cistern, unless CISTERN_PREFIX names an installation and CISTERN_PROGRAMS holds `actor`.
set -euo pipefail
tests=$(dirname "$(realpath "$0")")
seconds=${1:-1800} seed=${2:-$RANDOM}
if ! [[ $seconds =~ ^[1-9][0-9]*$ && $seed =~ ^[0-9]+$ ]]; then
  sed -n '2,6s/^# \?//p' "$0" >&2
  exit 2
fi

cd "$tests/.."
if [[ ! ${CISTERN_PREFIX:-} ]]; then
  conf/install-packages.sh build run sandbox test >&2
  cmake --preset release >/dev/null
  cmake --build --preset release --parallel "$(nproc)" --target cistern_product actor >&2
  export CISTERN_PREFIX=$PWD/build/soak/prefix CISTERN_PROGRAMS=$PWD/build/release/bin
  bash tests/cluster/sandbox.sh install build/release >/dev/null
fi
export CISTERN_SANDBOX=${CISTERN_SANDBOX:-$PWD/build/soak/lab}
# shellcheck source=tests/cluster/lib.sh
source tests/cluster/lib.sh

bash tests/cluster/sandbox.sh up
trap 'bb-sandbox down "$SANDBOX"; echo "The logs, and what failed, are kept in $SANDBOX" >&2' EXIT
cd "$SANDBOX/pfs"
install -d programs
install "$tests"/soak/*.py "$CISTERN_PROGRAMS/actor" programs
in_sandbox --root -- /usr/bin/python3 -Bu programs/soak.py "$seconds" "$seed" "${@:3}"
expect_nothing_left
trap - EXIT
cd /
bash "$tests/cluster/sandbox.sh" down
echo "No wrong byte, no drained node, no leak."

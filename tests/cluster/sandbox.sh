#!/bin/bash
# CTest's fixtures: installs the build, starts a sandbox with it, or removes that.
#   sandbox.sh install BUILD_DIRECTORY | install-python BUILD_DIRECTORY | up [bb-sandbox's options] | down
set -euo pipefail
umask 022

if [[ $1 == install ]]; then
  rm -rf "$CISTERN_PREFIX"
  exec cmake --install "$2" --prefix "$CISTERN_PREFIX"
elif [[ $1 == install-python ]]; then
  cd "$(dirname "$0")/../.."
  "$(tests/find-python.sh)" -m venv --without-pip --system-site-packages "$CISTERN_PREFIX/python"
  exec "$CISTERN_PREFIX/python/bin/python" -m pip install --no-index --no-build-isolation \
    --ignore-installed --no-deps --config-settings=build-dir="$2/wheel" .
fi
"$CISTERN_PREFIX/bin/bb-sandbox" down "$CISTERN_SANDBOX"
# A daemon that a sanitizer ends is started again, so no test may have noticed.
findings=$(grep -rshE -A 60 '(ERROR|WARNING): [A-Za-z]+Sanitizer|runtime error:' "$CISTERN_SANDBOX/log" || true)
rm -rf "$CISTERN_SANDBOX"
if [[ $1 == up ]]; then
  "$CISTERN_PREFIX/bin/bb-sandbox" up "$CISTERN_SANDBOX" "${@:2}"
elif [[ -n $findings ]]; then
  echo "$findings" >&2
  exit 1
fi

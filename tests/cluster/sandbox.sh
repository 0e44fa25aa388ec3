#!/bin/bash
# CTest's fixture: installs the build and starts a sandbox with it, or removes both.
#   sandbox.sh up BUILD_DIRECTORY | down
set -euo pipefail

if [[ -x $CISTERN_PREFIX/bin/bb-sandbox ]]; then "$CISTERN_PREFIX/bin/bb-sandbox" down "$CISTERN_SANDBOX"; fi
rm -rf "$CISTERN_SANDBOX" "$CISTERN_PREFIX"
if [[ $1 == up ]]; then
  umask 022
  cmake --install "$2" --prefix "$CISTERN_PREFIX"
  "$CISTERN_PREFIX/bin/bb-sandbox" up "$CISTERN_SANDBOX"
fi

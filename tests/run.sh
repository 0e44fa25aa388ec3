#!/bin/bash
# Installs what the tests need, builds, and runs them all. Arguments go to ctest, as in `-L unit`.
set -euo pipefail
cd "$(dirname "$0")/.."

conf/install-packages.sh build run sandbox test
tests/find-libfabric.sh >/dev/null
tests/find-minio.sh >/dev/null
tests/find-python.sh >/dev/null
cmake --preset release -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
cmake --build --preset release --parallel "$(nproc)"

# The cluster tests make namespaces and switch users, which takes root.
if ((EUID == 0)); then exec ctest --preset release "$@"; fi
trap 'sudo chown -R "$(id -u):$(id -g)" build' EXIT
sudo ctest --preset release "$@"

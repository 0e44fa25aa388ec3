#!/bin/bash
# Runs the transport's tests: run.sh PROGRAM 1|2 PORT|rails
#
# Release 1 of libfabric is the system's, where it has that, and 2 is conda-forge's.
set -euo pipefail

if [[ $2 == 2 ]]; then
  LD_LIBRARY_PATH=$("$(dirname "$0")/../find-libfabric.sh")
  export LD_LIBRARY_PATH
fi
export CISTERN_TEST_LIBFABRIC=$2 CISTERN_TEST_PORT=$3
if [[ $3 == rails ]]; then exec "$1" '[rails]'; fi
exec "$1" '[port]'

#!/bin/bash
# What a whole job costs each node, on sandboxes of several sizes. It needs root, and 10 GiB for 64 nodes.
#
#   tests/bench/scale.sh [NODES... [--protection parity]]    # 4 16 64 by default
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bench/lib.sh
(($#)) || set -- 4 16 64

build 'sandbox test' actor
prepare_lab build actor
python3 tests/bench/scale.py "$lab" "$@"

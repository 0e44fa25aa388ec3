#!/bin/bash
# What a whole job costs each node, on sandboxes of several sizes. It needs root, and 10 GiB for 64 nodes.
#
#   tests/bench/scale.sh [NODES... [--protection parity]]    # 4 16 64 by default
set -euo pipefail
cd "$(dirname "$0")/../.."
(($#)) || set -- 4 16 64

conf/install-packages.sh build run sandbox test >&2
cmake --preset release >/dev/null
cmake --build --preset release --parallel "$(nproc)" --target cistern_product actor >&2

work=$(realpath "$(mktemp -d -p build)")
trap 'rm -rf "$work"' EXIT
cmake --install build/release --prefix "$work/prefix" >/dev/null
cp build/release/bin/actor "$work/prefix/bin"
PATH=$work/prefix/bin:$PATH python3 tests/bench/scale.py "$work/lab" "$@"

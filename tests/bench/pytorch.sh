#!/bin/bash
# How long a save of 1 GiB holds up PyTorch, beside its own ways of saving to the same device.
#
#   tests/bench/pytorch.sh [DIRECTORY]
#
# The device is in /dev/shm and then in DIRECTORY (default: build). It needs 8 GiB in each.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bench/lib.sh

build ''

in_memory=$(mktemp -d -p /dev/shm) on_disk=$(realpath "$(mktemp -d -p "${1:-build}")")
trap 'rm -rf "$in_memory" "$on_disk"' EXIT
CISTERN_PREFIX=$on_disk bash tests/cluster/sandbox.sh install-python build/release >&2
python=$on_disk/python/bin/python backing=$on_disk/backing

for device in "$in_memory/device" "$on_disk/device"; do
  echo "1 GiB, device on $(stat -f -c %T "$(dirname "$device")")"
  mkdir "$device"
  status=0
  bbctl run --device "$device" --bb "buffer capacity=3200MiB" -- \
    "$python" tests/bench/pytorch.py measure "$device" "$backing" || status=$?
  ((status == 137)) || exit 1
  "$python" tests/bench/pytorch.py check "$device" "$backing"
  rm -rf "$device" "$backing"
done

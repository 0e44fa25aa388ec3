#!/bin/bash
# Builds and runs the benchmarks, and prints each as a ratio to a baseline from the same run.
#   tests/bench/run.sh [MIB_PER_RANK [ROUNDS]]
# The device and the checkpoints' destination are in /dev/shm, which needs 5 GiB free by default.
set -euo pipefail
cd "$(dirname "$0")/../.."

conf/install-packages.sh build run >&2
cmake --preset release >/dev/null
cmake --build --preset release --parallel "$(nproc)" --target cistern_product save_bench >&2

scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch"' EXIT
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader

echo "$(nproc) cores,$(awk -F : '/^model name/ {print $2; exit}' /proc/cpuinfo), device on tmpfs"
build/release/bin/bbctl run --device "$scratch" \
  --bb "buffer capacity=$((${1:-256} * 4 * 3 + 16))MiB" --bb "checkpoint destination=$scratch/drained keep=1" \
  -- mpirun -n 4 --oversubscribe --bind-to none build/release/bin/save_bench "$@"

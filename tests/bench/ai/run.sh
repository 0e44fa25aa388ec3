#!/bin/bash
# Counts the simulated accelerators that a dataset keeps busy, beside the bare device in the same run.
# The workloads have MLPerf Storage's shapes, scaled to one machine: this is not an official result.
#
#   tests/bench/ai/run.sh [--rounds N] [--seconds N] [--gib N] [--disk DIRECTORY] [--plain] [SHAPE...]
#
# The shapes are unet3d and retinanet. A checkpoint comes every --seconds (5), and drains
# to /dev/shm, which needs 1 GiB. The training set has --gib (4), and needs three times that and
# 3 GiB under --disk (default: build). --plain turns interception off. Each trial is shown on standard error.
# shellcheck disable=SC2016 # Some commands are for the job.
set -euo pipefail
cd "$(dirname "$0")/../../.."
source tests/bench/lib.sh

shapes=() options=() disk=build intercept=yes
while (($#)); do
  case $1 in
    --disk) disk=${2:?$1 needs a directory} && shift ;;
    --plain) intercept=no ;;
    --rounds | --seconds | --gib) options+=("$1" "${2:?$1 needs a number}") && shift ;;
    unet3d | retinanet) shapes+=("$1") ;;
    *) sed -n '2,9s/^# \?//p' tests/bench/ai/run.sh >&2 && exit 2 ;;
  esac
  shift
done
((${#shapes[@]})) || shapes=(unet3d retinanet)

build '' ai_bench
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self

work=$(realpath "$(mktemp -d -p "$disk")") backing=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$work" "$backing"' EXIT
cd "$work"

echo "MLPerf Storage's shapes, scaled to this machine. This is not an official result."
describe_machine .
for shape in "${shapes[@]}"; do
  mkdir data device
  ai_bench "$shape" data "${options[@]}"
  # Pages that are still to be written cannot be dropped, hence the sync.
  # With so little memory, the worker keeps hardly any of the data cached, as if there were too much of it.
  bbctl run --device device --bb 'dataset name=d source=data mode=wait' \
    --bb "buffer capacity=2GiB memory=256MiB intercept=$intercept" --bb "checkpoint destination=$backing/$shape keep=1" -- \
    bash -c 'sync -f . && exec ai_bench "$@" --dataset "$BB_DATASET_d" --dataset-cache device/cistern-datasets-*' \
    - "$shape" data "${options[@]}"
  rm -rf data data.checkpoint device "${backing:?}/$shape"
done

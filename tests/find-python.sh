#!/bin/bash
# Prints the path of a Python with PyTorch and the tools that build, test and lint the package. It
# is conda-forge's, which it puts in build/.
set -euo pipefail
own=$(realpath -m "$(dirname "$0")/../build/python")

"$(dirname "$0")/conda-forge.sh" "$own" python=3.13 'pytorch-cpu=2.14' numpy mpi4py \
  pip pybind11 scikit-build-core pytest 'mypy=1.20' 'ruff=0.16'
echo "$own/bin/python"

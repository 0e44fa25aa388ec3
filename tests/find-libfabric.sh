#!/bin/bash
# Prints a directory for LD_LIBRARY_PATH that has libfabric 2 alone. It is conda-forge's, which it
# puts in build/.
set -euo pipefail
own=$(realpath -m "$(dirname "$0")/../build/libfabric")

"$(dirname "$0")/conda-forge.sh" "$own" 'libfabric>=2'
# The library looks for its own dependencies beside this link.
mkdir -p "$own/alone"
for library in "$own"/lib/lib{fabric,ibverbs,rdmacm,efa,nl-3,nl-route-3}.so.*; do
  [[ -e $own/alone/${library##*/} ]] || ln -sf "$library" "$own/alone"
done
echo "$own/alone"

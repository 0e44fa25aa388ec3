#!/bin/bash
# Fuzzes each parser for so many seconds, under ASan and UBSan: tests/fuzz/run.sh [SECONDS]
#
# Inputs gather in build/fuzz/corpus. Keep each finding as a unit test.
set -euo pipefail
cd "$(dirname "$0")/../.."

conf/install-packages.sh build fuzz
cmake --preset fuzz >/dev/null
cmake --build --preset fuzz --parallel "$(nproc)"

corpus=build/fuzz/corpus
mkdir -p "$corpus"/{wire,log,manifest,directives}
cp examples/*.sbatch "$corpus/directives"
tar -xOf tests/cluster/released/34fb463.tar.xz stored/checkpoints/arrays/actor/7/manifest.json >"$corpus/manifest/sample"
for parser in wire log manifest directives; do
  CISTERN_FUZZ=$parser build/fuzz/bin/fuzz_parsers -max_total_time="${1:-600}" -artifact_prefix=build/fuzz/ \
    -verbosity=0 -print_final_stats=1 "$corpus/$parser"
done

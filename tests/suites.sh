#!/bin/bash
# Runs other people's test suites, where they are installed, in a buffer on a sandbox. It needs root.
#
#   tests/suites.sh [--pjdfstest BUILT-SOURCE-TREE] [--ior PREFIX] [--fsx PROGRAM]
# shellcheck disable=SC2016 # Some commands are for the nodes.
set -euo pipefail

usage() { sed -n '2,4s/^# \?//p' "$0" >&2 && exit 2; }

pjdfstest='' ior='' fsx=''
(($#)) || usage
while (($#)); do
  case $1 in
    --pjdfstest) pjdfstest=$(realpath -e "${2:?$1 needs a directory}") ;;
    --ior) ior=$(realpath -e "${2:?$1 needs a directory}") ;;
    --fsx) fsx=$(realpath -e "${2:?$1 needs a program}") ;;
    *) usage ;;
  esac
  shift 2
done
cd "$(dirname "$0")/.."

conf/install-packages.sh build run sandbox >&2
cmake --preset release >/dev/null
cmake --build --preset release --parallel "$(nproc)" --target cistern_product >&2

work=$(realpath "$(mktemp -d -p build)")
lab=$work/lab
cmake --install build/release --prefix "$work/prefix" >/dev/null
export PATH=$work/prefix/bin:$PATH
trap 'bb-sandbox down "$lab"; rm -rf "$work"' EXIT
bb-sandbox up "$lab"

# job <COMMANDS: runs them in a buffer on four nodes, and shows their output.
job() {
  local status=0
  { printf '%s\n' '#!/bin/bash -e' '#BB buffer capacity=4GiB' && cat; } |
    bb-sandbox exec "$lab" -- sbatch --quiet --wait --nodes=4 --exclusive --output=output || status=$?
  cat "$lab/pfs/output"
  return "$status"
}

# Each rank checks what a rank on another node wrote.
run_ior() {
  cp "$ior"/bin/{ior,mdtest} "$lab/pfs"
  job <<'END'
check=(-w -r -R -C -G 7 --warningAsErrors -o "$BB_JOB/data")
srun ./ior "${check[@]}" -a POSIX -F -t 1m -b 128m -e
srun ./ior "${check[@]}" -a POSIX -t 47008 -b 47008 -s 1000
srun ./ior "${check[@]}" -a MPIIO -c -t 1m -b 16m -s 4
srun ./mdtest -n 2000 -u -z 2 -b 3 -d "$BB_JOB/trees"
srun ./mdtest -n 2000 -N 1 -u -d "$BB_JOB/apart"
srun ./mdtest -n 2000 -N 1 -F -w 3901 -e 3901 -X -d "$BB_JOB/shared"
END
}

# It runs without interception, with it, and with every possible call intercepted. A mapping ends
# interception, so each way is also run without mappings.
run_fsx() {
  cp "$fsx" "$lab/pfs/fsx"
  LIBRARY=$work/prefix/lib/cistern/libcistern-intercept.so job <<'END'
for way in '' "LD_PRELOAD=$LIBRARY" "LD_PRELOAD=$LIBRARY CISTERN_INTERCEPT_EAGER=1"; do
  for mappings in '' '-R -W'; do
    env --chdir="$BB_JOB" $way "$PWD/fsx" -q -N 20000 -S 0 -l 16777216 -o 1048576 $mappings -P "$PWD" exercised
  done
done
END
}

# It is run on n2, in a directory of n1's, so that every change crosses the network.
run_pjdfstest() {
  cp -r "$pjdfstest" "$lab/pfs/pjdfstest"
  job <<<'mkdir -m 755 "$BB_JOB/suite"; echo "$BB_JOB/suite" >place; until [[ -e over ]]; do sleep 1; done' &
  until [[ -s $lab/pfs/place ]]; do sleep 0.1; done
  local status=0
  bb-sandbox exec "$lab" --node n2 --root -- env --chdir="$(<"$lab/pfs/place")" \
    prove --recurse --failures "$lab/pfs/pjdfstest/tests" || status=$?
  touch "$lab/pfs/over"
  wait
  return "$status"
}

[[ -z $ior ]] || run_ior
[[ -z $fsx ]] || run_fsx
[[ -z $pjdfstest ]] || run_pjdfstest

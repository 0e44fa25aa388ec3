#!/bin/bash
# Shows a job that crashes, loses nothing, and resumes to the same result: on a sandbox cluster where
# one can be made, and otherwise through `bbctl run`. In a checkout, it builds Cistern first.
set -euo pipefail
examples=$(dirname "$(realpath "$0")")

build() {
  mkdir -p build
  echo "Installing packages and building, which takes some minutes (log: build/quickstart.log)"
  if ! {
    conf/install-packages.sh build run sandbox &&
      cmake --preset release &&
      cmake --build --preset release --parallel "$(nproc)" --target cistern_product &&
      cmake --install build/release --prefix "$prefix"
  } >build/quickstart.log 2>&1; then
    tail -n 20 build/quickstart.log >&2
    exit 1
  fi
}

if [[ -e $examples/CMakeLists.txt ]]; then
  cd "$examples/.."
  prefix=$PWD/build/install manual=docs
  build
else
  prefix=$(realpath "$examples/../../..") manual=$prefix/share/doc/cistern/docs
fi
if ! hash mpicc mpirun pkg-config h5ls; then
  echo "On Debian: apt install gcc libopenmpi-dev pkg-config hdf5-tools" >&2
  exit 1
fi
export PATH=$prefix/bin:$PATH

work=$(mktemp -d)
sandbox=false
clean_up() {
  if $sandbox; then bb-sandbox down "$work"; fi
  rm -rf "$work"
}
trap clean_up EXIT

if bb-sandbox up "$work" 2>"$work/why"; then
  sandbox=true
  echo "Started a 4-node Slurm cluster in namespaces"
else
  echo "No sandbox ($(tail -n 1 "$work/why")), so using bbctl run"
fi
mkdir -p "$work/pfs/inputs"
cd "$work/pfs"
echo "1024 600 100" >inputs/parameters
cp "$examples/heat.sbatch" .
read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig:$prefix/lib64/pkgconfig pkg-config --cflags --libs ckpt)
mpicc -O2 "$examples/heat.c" -o heat "${flags[@]}"
chmod -R a+rX .

# heat NAME [DIE_AT_STEP]: runs the job to the end of its drain, and leaves its output in NAME.out.
heat_on_sandbox() {
  local job
  job=$(bb-sandbox exec "$work" -- sbatch --parsable --wait -J "$1" -o "$1.out" heat.sbatch "${@:2}") || true
  bb-sandbox exec "$work" -- bbctl wait "$job"
}

heat_here() {
  local -a directives=()
  local line
  while read -r line; do directives+=(--bb "$line"); done < <(
    sed -n "s/ cores=1//; s/%x/$1/; s/^#BB //p" heat.sbatch)
  # shellcheck disable=SC2016 # $BB_JOB is for the inner shell.
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader \
    bbctl run "${directives[@]}" -- sh -c 'mkdir "$BB_JOB/out" &&
      mpirun -n 4 --oversubscribe ./heat "$BB_JOB/in/parameters" "$BB_JOB/out/plate" "$@"' \
    sh "${@:2}" >"$1.out" 2>&1 || true
}

heat() {
  if $sandbox; then heat_on_sandbox "$@"; else heat_here "$@"; fi
  grep -qE '^(started|resumed)' "$1.out" || { cat "$1.out" >&2 && exit 1; }
}
story() { grep -E '^(started|resumed|finished)' "$1.out" | paste -sd , | sed 's/,/, /'; }

echo
bbctl check heat.sbatch | grep -v '^ ' | sed "s|$PWD/||; s|heat.sbatch|NAME|"
echo
heat whole
echo "Job 1, left alone:  $(story whole)"
heat crashed 350
echo "Job 2, the same:    $(story crashed), every rank killed at step 350"
echo "  drained anyway:   version $(readlink checkpoints/crashed/heat/latest), with" \
  "$(h5ls checkpoints/crashed/heat/latest/checkpoint.h5 | tr -s ' ')"
heat crashed
echo "Job 3, job 2 again: $(story crashed)"
cmp results/whole/plate results/crashed/plate
echo "  staged out:       $(du -h --apparent-size results/crashed/plate | cut -f 1), bit-identical to job 1's result"
if $sandbox; then
  echo "Left on the nodes:  $(find "$work/devices" -mindepth 2 | wc -l) files," \
    "$(bb-sandbox exec "$work" -- bbctl status)"
fi
echo
echo "Cistern is installed in $prefix. $manual/users.md goes on from here."

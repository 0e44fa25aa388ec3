# What must work on a machine that has Cistern in $CISTERN_PREFIX, however it came there.
# shellcheck shell=bash

expect_the_quick_start_runs() {
  expect_exit 0 "$EXAMPLES/quickstart.sh"
  expect_text "$SAID" "Started a 4-node Slurm cluster"
  expect_text "$SAID" "resumed at step 300"
  expect_text "$SAID" "bit-identical"
  expect_text "$SAID" "0 files, no buffers"
  expect test -s "$(grep -oE '/[^ ]+/users\.md' <<<"$SAID")"
}

# expect_programs_checkpoint DIRECTORY: runs the five programs that have been built there.
expect_programs_checkpoint() {
  local -a launch=(env --chdir="$1" CISTERN_CKPT_DIR=saved mpirun --oversubscribe -n 2)
  echo "8 2 1" >"$1/parameters"
  expect_exit 0 "${launch[@]}" ./heat parameters plate
  expect_equal "$(readlink "$1/saved/heat/latest")" 2
  expect_exit 0 "${launch[@]}" ./life 8 3
  expect_equal "$(readlink "$1/saved/life/latest")" 3
  expect_exit 0 "${launch[@]}" ./wave 50
  expect_equal "$(readlink "$1/saved/wave/latest")" 50
  expect_exit 0 "${launch[@]}" ./with_scr
  expect_equal "$(cat "$1"/first/rank{0,1} | xargs)" "0 1"
  printf '%s\n' "scratch = scratch" "persistent = persistent" >"$1/veloc.cfg"
  expect_exit 0 "${launch[@]}" ./with_veloc
  expect_exit 0 "${launch[@]}" ./with_veloc
  expect_text "$SAID" "restored 42"
}

expect_cmake_projects_build() {
  # With /bin first, CMake looks in /lib before /usr/lib.
  expect_exit 0 env PATH="/bin:$PATH" cmake -S /tmp/outside -B by-cmake -G Ninja -DEXAMPLES="$EXAMPLES"
  expect_exit 0 cmake --build by-cmake
  expect_programs_checkpoint by-cmake
}

# compile COMPILER SOURCE PACKAGE [FLAG]...
compile() {
  local name=${2##*/} flags
  flags=$(pkg-config --cflags --libs "$3")
  # shellcheck disable=SC2086 # They are several words.
  expect_exit 0 "$1" "${@:4}" "$2" -o "by-pkg-config/${name%.*}" $flags
}

expect_pkg_config_projects_build() {
  mkdir by-pkg-config
  compile mpicc "$EXAMPLES/heat.c" ckpt
  compile mpicxx "$EXAMPLES/life.cpp" ckpt -std=c++20
  compile mpifort "$EXAMPLES/wave.f90" ckpt-fortran
  compile mpicc /tmp/outside/with_scr.c cistern-scr
  compile mpicc /tmp/outside/with_veloc.c cistern-veloc
  expect_programs_checkpoint by-pkg-config
}

exports() { nm --dynamic --defined-only --just-symbols "$1" | sort; }

# expect_library LINK HEADER PREFIX [OTHER-NAME...]: it has a soname, and exports the header's functions,
# the other names, and no more.
expect_library() {
  expect_text "$(readelf --dynamic "$1")" "Library soname: [${1##*/}.0]"
  expect test "$1" -ef "$1.0"
  expect diff <(exports "$1") <({ mpicc -E "$2" | grep -oP "\b$3\w+(?=\()" && xargs -rn 1 <<<"${*:4}"; } | sort -u)
  expect_not grep -E 'NEEDED.*lib(fabric|fuse|slurm|munge)' <(readelf --dynamic "$1")
}

expect_libraries_export_their_api() {
  local compat=$CISTERN_PREFIX/lib/cistern/compat
  expect_library "$CISTERN_PREFIX/lib/libckpt.so" "$CISTERN_PREFIX/include/ckpt.h" ckpt_
  expect_library "$compat/lib/libscr.so" "$compat/include/scr.h" SCR_ "$(intercepted_names)"
  expect_library "$compat/lib/libveloc-client.so" "$compat/include/veloc.h" VELOC_ "$(intercepted_names)"
}

# expect_the_wheel_runs WHEEL: in a new environment, with a buffer and without. It needs mount_python.
expect_the_wheel_runs() {
  /opt/python/bin/python -m venv --without-pip --system-site-packages environment
  local python=$PWD/environment/bin/python
  expect_exit 0 "$python" -m pip install --no-index "$1"
  expect_equal "$(exports environment/lib/python*/site-packages/cistern/_core.*.so)" PyInit__core
  expect_exit 0 env CISTERN_CKPT_DIR=saved "$python" /tmp/outside/count.py
  expect_text "$SAID" "array 1, tensor 1"
  expect_exit 0 env CISTERN_CKPT_DIR=saved "$python" /tmp/outside/count.py
  expect_text "$SAID" "array 2, tensor 2"
  expect_exit 0 bbctl run --bb "checkpoint destination=saved" -- "$python" /tmp/outside/count.py
  expect_text "$SAID" "array 3, tensor 3"
  expect_equal "$(readlink saved/{array,tensor}/latest | xargs)" "3 3"
}

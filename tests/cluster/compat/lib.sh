# What scr.sh and veloc.sh share. $LAYER says which of them this is.
# shellcheck shell=bash source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

SOURCES=$(realpath "$(dirname "$0")/compat")
readonly BUFFERED=(bbctl run --)
# What the actor's launch starts with: settings for env, and then perhaps those words.
WITH=()

have_actor() { [[ -e actor ]] || cp "$CISTERN_PROGRAMS/${LAYER}_actor" actor; }

# act STATUS STEP...: on two ranks. Leaves all that they printed in $SAID.
act() {
  have_actor
  expect_exit "$1" as_user env "${WITH[@]}" mpirun --oversubscribe -n 2 ./actor "${@:2}"
}

# submit_with_buffer [sbatch's options] <COMMANDS
submit_with_buffer() {
  have_actor
  submit "$@" < <(echo "#BB buffer capacity=128MiB" && cat)
}

# with_and_without_a_buffer FUNCTION: runs it twice, each time in a new directory.
with_and_without_a_buffer() {
  mkdir "$WORK"/{with,without} && hand_over
  cd "$WORK/with" && WITH=("${BUFFERED[@]}") && "$1"
  cd "$WORK/without" && WITH=() && "$1"
}

# expect_marked FILE MARK RANK: see write_marked in steps.h.
expect_marked() { expect_equal "$(uniq -c "$1" | xargs)" "1000 $2 $3"; }
expect_files() { expect_equal "$(shopt -s nullglob && eval "echo $1")" "$2"; }
expect_once() { expect_equal "$(grep -cF "$1" <<<"$SAID")" 1; }

flip_a_bit() {
  local at=$(($(stat -c %s "$1") / 2))
  printf '%b' "\\x$(printf %02x $(($(od -An -tu1 -j "$at" -N 1 "$1") ^ 1)))" |
    dd of="$1" bs=1 seek="$at" conv=notrunc status=none
}

# expect_it_builds_as_installed LIBRARY THEIR-TARGET STEP...: by pkg-config, and as their users do in CMake.
expect_it_builds_as_installed() {
  cp "$SOURCES"/{steps.h,"${LAYER}_actor.c"} .
  as_user sh -c 'mpicc "$0_actor.c" -o actor $(pkg-config --cflags --libs "cistern-$0")' "$LAYER"
  act 0 "${@:3}"

  local root
  root=$(as_user pkg-config --variable=root "cistern-$LAYER")
  printf '%s\n' 'cmake_minimum_required(VERSION 3.20)' 'project(theirs C)' "find_package($LAYER REQUIRED)" \
    "add_executable(actor ${LAYER}_actor.c)" "target_link_libraries(actor $2)" >CMakeLists.txt
  expect_exit 0 cmake -B built -DCMAKE_PREFIX_PATH="$root"
  expect_exit 0 cmake --build built
  expect_text "$(readelf -d built/actor)" "[$1.so.0]"

  expect_equal "$(nm -D --defined-only -j "$root/lib/$1.so" | sort)" \
    "$({ grep -oP "^[a-z* ]+ \K${LAYER^^}_\w+(?=\()" "$root/include/$LAYER.h" && intercepted_names; } | sort)"
  expect_equal "$(find "$CISTERN_PREFIX" \( -name "$LAYER.h" -o -name "$1.*" \) ! -path '*/cistern/compat/*')" ""
}

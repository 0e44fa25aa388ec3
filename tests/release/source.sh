#!/bin/bash
# A build of libckpt alone, from the checkout's files as they stand.
CISTERN_PREFIX=/usr/local
# shellcheck source=tests/release/lib.sh
source "$(dirname "$0")/lib.sh"

test_libckpt_builds_alone_without_slurm_fuse_or_libfabric() {
  local -a others
  # Open MPI's compilers need hwloc's.
  mapfile -t others < <(sed -n '/^\[build\]$/,/^$/p' "$CHECKOUT/conf/debian-packages.txt" | grep '^lib' | grep -v hwloc)
  tar -C "$CHECKOUT" --exclude=./{build,.git} -c . | tar -C "$ROOT$CHECKOUT" -x
  share_flags "$ROOT$CHECKOUT"
  mount_ccache "$ROOT"
  enter_machine
  expect_exit 0 dpkg --remove --force-depends "${others[@]}"
  expect_equal "$(find /usr/include -name spank.h -o -name fuse_lowlevel.h -o -name fabric.h)" ""

  follow "libckpt alone"
  expect_not grep /bin/ "$CHECKOUT/build/release/install_manifest.txt"
  mkdir -p "$EXAMPLES" && cp "$CHECKOUT"/examples/{heat.c,life.cpp,wave.f90} "$EXAMPLES"
  remove_checkout
  expect_libraries_export_their_api
  expect_cmake_projects_build
  expect_pkg_config_projects_build
}

run_release_test "$1"

#!/bin/bash
# Clones the last commit by its URL, installs it as docs/installation.md says, removes the clone, and
# uses what was installed. It changes nothing on this machine but ccache's files.
#   clone.sh source|package, after tests/run.sh has fetched what the tests need
case $*:$# in
  source:1) CISTERN_PREFIX=/usr/local heading="From source" ;;
  package:1) CISTERN_PREFIX=/usr heading="As a Debian package" ;;
  *) echo "usage: clone.sh source|package" >&2 && exit 2 ;;
esac
# shellcheck source=tests/release/lib.sh
source "$(dirname "$0")/lib.sh"

install_and_use_a_clone() {
  git -c safe.directory='*' clone --quiet "file://$CHECKOUT" "$ROOT$CHECKOUT"
  share_flags "$ROOT$CHECKOUT"
  lend_ccache "$ROOT"
  lend_python
  enter_machine
  follow "$heading"
  /opt/python/bin/python -m pip wheel --no-index --no-deps --no-build-isolation \
    --config-settings=build-dir=build/release/wheel --wheel-dir /tmp "$CHECKOUT"
  remove_checkout

  expect_the_quick_start_runs
  expect_libraries_export_their_api
  expect_cmake_projects_build
  expect_pkg_config_projects_build
  expect_the_wheel_runs /tmp/*.whl
  echo "It passed, installed from a clone: $heading"
}

run_release_test install_and_use_a_clone

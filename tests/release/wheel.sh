#!/bin/bash
# The Python wheel, on a machine that has the Debian package and no checkout.
CISTERN_PREFIX=/usr
# shellcheck source=tests/release/lib.sh
source "$(dirname "$0")/lib.sh"

test_it_installs_and_resumes_with_a_buffer_and_without() {
  cp "$CISTERN_ARTIFACTS/cistern"{"_${CISTERN_VERSION}_"*.deb,"-$CISTERN_VERSION-"*.whl} "$ROOT/tmp"
  mount_python
  enter_machine
  expect_exit 0 dpkg --install /tmp/*.deb
  expect_the_wheel_runs /tmp/*.whl
}

run_release_test "$1"

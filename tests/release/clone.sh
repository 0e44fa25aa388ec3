#!/bin/bash
# Clones the last commit by its URL, installs it as docs/installation.md says, removes the clone, and
# uses what was installed. It changes nothing on this machine but ccache's files.
#   clone.sh source|package|rpm, after tests/run.sh has fetched what the tests need
case $*:$# in
  source:1) CISTERN_PREFIX=/usr/local heading="From source" ;;
  package:1) CISTERN_PREFIX=/usr heading="As a Debian package" ;;
  rpm:1) CISTERN_PREFIX=/usr heading="As an RPM" && "$(dirname "$0")/../../conf/install-packages.sh" rpm ;;
  *) echo "usage: clone.sh source|package|rpm" >&2 && exit 2 ;;
esac
# shellcheck source=tests/release/lib.sh
source "$(dirname "$0")/lib.sh"

# Debian's rpm knows of none of the machine's packages. The flags are those for which ccache has hits.
install_an_rpm() {
  expect env --chdir="$CHECKOUT" nice rpmbuild -bb --build-in-place --nodeps packaging/rpm/cistern.spec \
    --define '_rpmdir /tmp' --define '_lib lib' --define '_libdir /usr/lib' --define 'optflags -O2 -g1'
  expect rpm --install --nodeps /tmp/*/cistern-*.rpm
  ldconfig
}

install_and_use_a_clone() {
  git -c safe.directory='*' clone --quiet "file://$CHECKOUT" "$ROOT$CHECKOUT"
  share_flags "$ROOT$CHECKOUT"
  mount_ccache "$ROOT"
  mount_python
  enter_machine
  if [[ $heading == *RPM ]]; then install_an_rpm; else follow "$heading"; fi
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

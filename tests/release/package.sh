#!/bin/bash
# The Debian package, on a machine that has no checkout.
# shellcheck disable=SC2016 # Some commands are for the job.
CISTERN_PREFIX=/usr
# shellcheck source=tests/release/lib.sh
source "$(dirname "$0")/lib.sh"

install_package() {
  cp "$CISTERN_ARTIFACTS/cistern_${CISTERN_VERSION}_"*.deb "$ROOT/tmp/cistern.deb"
  enter_machine
  expect_exit 0 dpkg --install /tmp/cistern.deb
}

installed_version() { dpkg-query --show --showformat='${db:Status-Status} ${Version}' cistern; }

# make_release VERSION [FORMATS]: the same package, as VERSION.deb.
make_release() {
  dpkg-deb --raw-extract /tmp/cistern.deb "$1"
  sed -i "s/^Version: .*/Version: $1/" "$1/DEBIAN/control"
  [[ -z ${2:-} ]] || sed -i "s/guard upgrade .*/guard upgrade $2/" "$1/DEBIAN/preinst"
  dpkg-deb -Znone --build "$1" "$1.deb" >/dev/null
}

# completions WORD...: what Bash offers for the last of them.
completions() (
  # shellcheck disable=SC1090 # It is the package's.
  source "/usr/share/bash-completion/completions/$1"
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  "$(complete -p "$1" | grep -oP -- '-F \K\S+')" "$1" "${*: -1}" "${*: -2:1}"
  echo "${COMPREPLY[*]}"
)

page() { MANWIDTH=1000 LC_ALL=C man --warnings "$1" 2>&1; }

# expect_described PAGE-TEXT COMMAND...: the page and the completion have all that its help has.
expect_described() {
  local help name
  help=$("${@:2}" --help)
  expect_text "$1" "$(sed -n 's/^Usage: //p' <<<"$help")"
  while read -r name; do
    expect_text "$1" "$name"
    expect_text " $(completions "${@:2}" --) " " $name "
  done < <(grep -oP '^  (-\w,)?\K--(?!help)[a-z-]+' <<<"$help")
  while read -r name; do
    expect_text " $(completions "${@:2}" "") " " $name "
    expect_described "$@" "$name"
  done < <(sed -n '/^Subcommands:/I,/^$/p' <<<"$help" | grep -oP '^  \K[a-z-]+')
}

test_the_quick_start_runs_from_it_as_root_and_as_a_user() {
  install_package
  expect_the_quick_start_runs
  mknod -m 666 /run/fuse c 10 229 && mount --bind /run/fuse /dev/fuse # As udev has it.
  useradd --create-home visitor
  expect_exit 0 runuser -u visitor -- "$EXAMPLES/quickstart.sh"
  expect_text "$SAID" "so using bbctl run"
  expect_text "$SAID" "bit-identical"
  rm /etc/mtab
  expect_exit 1 runuser -u visitor -- bbctl run -- true
  expect_text "$SAID" "FUSE needs /etc/mtab"
}

test_outside_projects_build_against_it_by_cmake_and_pkg_config() {
  install_package
  expect_cmake_projects_build
  expect_pkg_config_projects_build
}

test_its_libraries_have_sonames_and_export_their_api_alone() {
  install_package
  expect_libraries_export_their_api
  expect_equal "$(exports /usr/lib/cistern/hook_pipes.so)" close_pipes_of_other_hooks
  expect_equal "$(exports /usr/lib/cistern/spank_bb.so | grep -v '^slurm_spank_' | xargs)" \
    "plugin_name plugin_type plugin_version spank_plugin_version"
  expect_equal "$(dpkg --listfiles cistern | grep -oP '[^/]+\.so$' | sort | xargs)" \
    "hook_pipes.so libcistern-intercept.so libckpt.so libscr.so libveloc-client.so spank_bb.so"
}

test_its_units_and_samples_name_its_own_files_and_nothing_is_started() {
  install_package
  local -a paths
  mapfile -t paths < <(grep -rhoE '/usr/[a-z_/.-]+[a-z]' /usr/share/cistern/conf /usr/lib/systemd/system/{bbd,cistern}*)
  expect_text "${paths[*]}" /usr/bin/bbd
  expect_exit 0 dpkg --search "${paths[@]}"
  expect_equal "$(find /etc/systemd -name 'bbd*' -o -name 'cistern*')" ""
  expect_not pgrep bbd
  expect_equal "$(dpkg --verify cistern)" ""
  expect_not grep -vE '^[dl-]rw.r-.r-. root/root |^lrwxrwxrwx ' <(dpkg-deb --contents /tmp/cistern.deb)
  expect_not grep -rlF "$CHECKOUT/" /usr/{share/cistern,lib/cmake/Cistern,lib/pkgconfig}
}

test_its_man_pages_and_completion_have_all_that_the_help_has() {
  rm -f "$ROOT"/etc/dpkg/dpkg.cfg.d/* # Small images have dpkg leave man pages out.
  install_package
  local name
  for name in $(dpkg --listfiles cistern | sed -n 's|^/usr/bin/||p') bbd.toml; do
    expect_text "$(page "$name")" "Cistern $CISTERN_VERSION"
    expect_not grep -E 'warning:|@[A-Z]+@' <(page "$name")
  done
  expect_described "$(page bbctl)" bbctl
  expect_described "$(page bbd)" bbd
  expect_text "$(page bbd.toml)" "keep_held_seconds = 604800"
  expect_equal "$(completions bbctl persistent d)" destroy
  expect_equal "$(completions bbctl run --device /tmp --b)" --bb
  expect_equal "$(completions bb-sandbox k)" kill-node
  expect_equal "$(completions bb-sandbox up lab --li)" --links
}

test_settings_outlast_an_upgrade_and_a_purge() {
  rm -rf "$ROOT/etc/cistern"
  install_package
  mkdir -p /etc/cistern /var/lib/cistern
  sed 's/slurmctl/ours/' /usr/share/cistern/conf/bbd.toml | tee ours >/etc/cistern/bbd.toml
  touch /var/lib/cistern/records
  make_release 99
  expect_exit 0 dpkg --install 99.deb
  expect_equal "$(installed_version)" "installed 99"
  expect cmp ours /etc/cistern/bbd.toml

  cp /usr/share/cistern/conf/plugstack.conf /etc/slurm
  expect_exit 1 dpkg --purge cistern
  expect_text "$SAID" "/etc/slurm/plugstack.conf loads Cistern"
  sed -i 's/^/#/' /etc/slurm/plugstack.conf
  expect_exit 0 dpkg --purge cistern
  expect_not compgen -G '/usr/*/cistern'
  expect cmp ours /etc/cistern/bbd.toml
  expect test -e /var/lib/cistern/records
}

test_a_running_job_outlasts_an_upgrade_and_bars_a_removal_or_other_formats() {
  install_package
  make_release 98
  make_release 99 0.0.0
  bb-sandbox up "$SANDBOX"
  enter_work_directory
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n2 'echo before >file'

  expect_exit 1 dpkg --remove cistern
  expect_text "$SAID" "whose data would never drain"
  expect_exit 1 dpkg --install /tmp/work/99.deb
  expect_text "$SAID" "formats 0.0.0 cannot take over"
  expect_equal "$(installed_version)" "installed $CISTERN_VERSION"

  expect_exit 0 dpkg --install /tmp/work/98.deb
  signal_daemon TERM "bbd --coordinator"
  signal_daemon TERM bbd --node n2
  eventually as_root_on n2 bbctl doctor
  restart_worker_on n2
  expect_exit 1 dpkg --remove cistern
  on n3 'echo after >>file'
  release_buffer
  as_user bbctl wait "$JOB"
  expect_equal "$(xargs <results/file)" "before after"
  expect_nothing_left
  expect_exit 0 dpkg --install /tmp/work/99.deb
}

run_release_test "$1"

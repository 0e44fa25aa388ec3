# Reaches Debian's other suites through the mirror that this machine's apt uses.
# shellcheck shell=bash

debian_mirror() {
  # shellcheck disable=SC2016 # For apt.
  apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Origin: Debian' 'Component: main' |
    awk '$2 !~ /-/ && !found++ {print $1} END {exit !found}'
}

# bootstrap_suite SUITE ROOT: a minimal system, whose apt reaches that mirror as this machine's does.
bootstrap_suite() {
  local mirror proxy=''
  mirror=$(debian_mirror) || { echo "apt knows no source of Debian here; add one, or run apt-get update" >&2 && return 1; }
  eval "$(apt-config shell proxy Acquire::http::Proxy)"
  http_proxy=${proxy:-${http_proxy:-}} unshare --mount debootstrap --variant=minbase "$1" "$2" "$mirror"
  apt-config dump Acquire::http Acquire::https Acquire::Check-Valid-Until Acquire::Check-Date >"$2/etc/apt/apt.conf.d/90machine"
}

# download_from_suite SUITE DIRECTORY PACKAGE...: leaves their files there, beside lists of its own.
download_from_suite() {
  local mirror
  local -a options=(-o Dir::Etc::SourceList="$2/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o Dir::State::Lists="$2/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$2"
    -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none)
  mirror=$(debian_mirror)
  mkdir -p "$2/lists/partial"
  echo "deb $mirror $1 main" >"$2/sources.list"
  apt-get "${options[@]}" update -qq
  env --chdir="$2" apt-get "${options[@]}" download -qq "${@:3}"
}

# Reaches Debian's other suites through the mirror that this machine's apt uses.
# shellcheck shell=bash

debian_mirror() {
  # shellcheck disable=SC2016 # For apt.
  apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Origin: Debian' 'Component: main' |
    awk '$2 !~ /-/ && !found++ {print $1} END {exit !found}'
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

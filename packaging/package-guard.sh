#!/bin/sh
# Fails if a change to the installed package would strand a buffer's data or stop Slurm. The scripts
# of the Debian and RPM packages run it first.
#   package-guard upgrade NEW-FORMATS | remove
set -eu
formats=@formats@
prefix=$(realpath "$(dirname "$0")/../..")
status=0

refuse() {
  printf 'cistern: %s\n' "$@" >&2
  status=1
}

# This installation's, whichever release started them. In a chroot, the machine's own are in view too.
workers() {
  find /proc -maxdepth 2 -name exe -lname "$prefix/bin/bb-worker*" -printf '%h\n' 2>/dev/null |
    while read -r process; do
      [ "$(stat -L -c %d:%i "$process/root" 2>/dev/null)" != "$(stat -c %d:%i /)" ] || echo "${process#/proc/}"
    done | paste -sd ' '
}

# expect_no_workers CONSEQUENCE
expect_no_workers() {
  found=$(workers)
  [ -z "$found" ] || refuse "this machine has buffers (bb-worker $found), $1" \
    "let their jobs end and drain; 'bbctl status' lists them"
}

expect_slurm_does_not_load_it() {
  slurm=$(dirname "${SLURM_CONF:-/etc/slurm/slurm.conf}")
  for file in "$slurm"/plugstack.conf "$slurm"/plugstack.conf.d/*.conf "$slurm"/*.lua; do
    if grep -svE '^[[:space:]]*(#|--)' "$file" | grep -qF -e "$prefix/lib/cistern/" -e "$prefix/share/cistern/"; then
      refuse "$file loads Cistern, and Slurm would fail without it; take it out of there first"
    fi
  done
}

case ${1:-}:$# in
  upgrade:2)
    [ "$2" = "$formats" ] ||
      expect_no_workers "which a release with formats $2 cannot take over from one with $formats"
    ;;
  remove:1)
    expect_no_workers "whose data would never drain"
    expect_slurm_does_not_load_it
    ;;
  *)
    echo "usage: package-guard upgrade NEW-FORMATS | remove" >&2
    exit 2
    ;;
esac
exit "$status"

#!/bin/bash
# Runs the README's two commands in a minimal Debian 12, to find what the set-up takes for granted.
# shellcheck source=tests/release/root.sh
set -euo pipefail
source "$(dirname "$0")/root.sh"
CHECKOUT=$(realpath "$(dirname "$0")/../..")

usage() {
  cat >&2 <<'END'
usage: clean-debian.sh [--ccache] ROOT [COMMAND]

Bootstraps Debian 12 into ROOT from this machine's apt sources, unless an earlier run has, and clones
the last commit into it. COMMAND runs in that clone; the default is the README's two.
--ccache lends it this machine's compiler cache.
END
  exit 2
}

die() {
  echo "clean-debian.sh: $*" >&2
  exit 1
}

# Debian 12's own lines among this machine's sources, the release itself first.
debian_sources() {
  # shellcheck disable=SC2016 # For apt.
  apt-get indextargets --format 'deb $(REPO_URI) $(CODENAME) main' 'Origin: Debian' 'Component: main' |
    grep -E ' bookworm(-updates|-security)? ' | LC_ALL=C sort -u -k 3,3
}

bootstrap() {
  local sources mirror proxy=''
  [[ ! -e $ROOT || -z $(ls -A "$ROOT") ]] || die "$ROOT is neither empty nor a root that this script has finished"
  "$CHECKOUT/conf/install-packages.sh" bootstrap
  sources=$(debian_sources) || die "apt knows no source of Debian 12 here; add one, or run apt-get update"
  read -r _ mirror _ <<<"$sources"
  eval "$(apt-config shell proxy Acquire::http::Proxy)"
  http_proxy=${proxy:-${http_proxy:-}} debootstrap --variant=minbase bookworm "$ROOT" "$mirror"
  echo "$sources" >"$ROOT/etc/apt/sources.list"
  apt-config dump Acquire::http Acquire::https >"$ROOT/etc/apt/apt.conf.d/90machine"
  touch "$ROOT/$MARK"
}

# The tests' one need that Debian does not package, and what it takes to reach conda-forge from here.
carry_in() {
  local micromamba
  micromamba=$(command -v micromamba) || die "put micromamba on PATH; the tests need it, and Debian 12 has none"
  install "$micromamba" "$ROOT/usr/local/bin"
  cp /etc/hosts /etc/resolv.conf "$ROOT/etc"
  cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$ROOT/etc/machine-certificates.crt"
}

arguments=("$@") ccache=false
if [[ ${1:-} == --ccache ]]; then ccache=true && shift; fi
[[ $# == [12] && $1 != -* ]] || usage
ROOT=$(realpath -m "$1") MARK=etc/cistern-clean-debian
command=${2:-examples/quickstart.sh && tests/run.sh}
((EUID == 0)) || die "this needs root; use sudo"
(($$ == 1)) || exec unshare --mount --pid --fork --mount-proc --kill-child "$0" "${arguments[@]}"

umask 022
[[ -e $ROOT/$MARK ]] || bootstrap
carry_in
rm -rf "${ROOT:?}$CHECKOUT"
git clone --quiet --config advice.detachedHead=false "file://$CHECKOUT" "$ROOT$CHECKOUT"

mount --bind "$ROOT" "$ROOT"
furnish "$ROOT"
if $ccache; then
  lend_ccache "$ROOT"
  share_flags "$ROOT$CHECKOUT"
fi
move_into "$ROOT"

environment=(HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  MAMBA_SSL_VERIFY=/etc/machine-certificates.crt)
for name in $(compgen -e); do
  if [[ $name == *_proxy ]] || { $ccache && [[ $name == CCACHE_* ]]; }; then environment+=("$name=${!name}"); fi
done
# Not by exec: this process stays to reap orphans.
env -i --chdir="$CHECKOUT" "${environment[@]}" bash -ec "$command"
echo "It passed in a clean Debian 12: $command"

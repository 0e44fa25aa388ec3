#!/bin/bash
# Runs the README's two commands in a minimal Debian, to find what the set-up takes for granted.
# shellcheck source=tests/release/root.sh
set -euo pipefail
source "$(dirname "$0")/root.sh"
# shellcheck source=tests/release/debian-suite.sh
source "$(dirname "$0")/debian-suite.sh"
CHECKOUT=$(realpath "$(dirname "$0")/../..")

usage() {
  cat >&2 <<'END'
usage: clean-debian.sh [--ccache] [--pmix DIRECTORY] bookworm|trixie|sid ROOT [COMMAND]

Bootstraps that suite into ROOT from this machine's apt mirror, unless an earlier run has, and clones
the last commit into it. COMMAND runs in that clone; the default is the README's two.
--ccache lets it use this machine's compiler cache.
--pmix copies DIRECTORY over the root. sid's Slurm has no PMIx plugin, and gets one that way: see CONTRIBUTING.md.
END
  exit 2
}

die() {
  echo "clean-debian.sh: $*" >&2
  exit 1
}

bootstrap() {
  [[ ! -e $ROOT || -z $(ls -A "$ROOT") ]] || die "$ROOT is neither empty nor a root that this script has finished"
  "$CHECKOUT/conf/install-packages.sh" bootstrap
  bootstrap_suite "$SUITE" "$ROOT"
  touch "$ROOT/$MARKER"
}

# The tests' one need that Debian does not package, and what it takes to reach conda-forge from here.
carry_in() {
  local micromamba
  micromamba=$(command -v micromamba) || die "put micromamba on PATH; the tests need it, and Debian has none"
  install "$micromamba" "$ROOT/usr/local/bin"
  cp /etc/hosts /etc/resolv.conf "$ROOT/etc"
  cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$ROOT/etc/machine-certificates.crt"
}

arguments=("$@") ccache=false pmix=''
if [[ ${1:-} == --ccache ]]; then ccache=true && shift; fi
if [[ ${1:-} == --pmix && $# -gt 1 ]]; then pmix=$2 && shift 2; fi
[[ $# == [23] && $1 =~ ^(bookworm|trixie|sid)$ ]] || usage
SUITE=$1 ROOT=$(realpath -m "$2") MARKER=etc/cistern-clean-$1
command=${3:-examples/quickstart.sh && tests/run.sh}
[[ $SUITE != sid || $# == 3 || $pmix ]] || die "the tests' MPI programs need a PMIx plugin, which sid's Slurm lacks; give --pmix"
[[ ! $pmix ]] || compgen -G "$pmix/usr/lib/*/slurm-wlm/mpi_pmix.so" >/dev/null ||
  die "'$pmix' has no usr/lib/*/slurm-wlm/mpi_pmix.so"
((EUID == 0)) || die "this needs root; use sudo"
(($$ == 1)) || exec unshare --mount --pid --fork --mount-proc --kill-child "$0" "${arguments[@]}"

umask 022
[[ -e $ROOT/$MARKER ]] || bootstrap
carry_in
[[ ! $pmix ]] || cp -a "$pmix/." "$ROOT"
rm -rf "${ROOT:?}$CHECKOUT"
git clone --quiet --config advice.detachedHead=false "file://$CHECKOUT" "$ROOT$CHECKOUT"

mount --bind "$ROOT" "$ROOT"
furnish "$ROOT"
if $ccache; then
  mount_ccache "$ROOT"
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
echo "It passed in a clean Debian $SUITE: $command"

# What released.sh and store-release.sh share.
# shellcheck shell=bash source=tests/cluster/lib.sh
source "$(dirname "$0")/lib.sh"

CHECKOUT=$(realpath "$(dirname "$0")/../..")
readonly STORED=$CHECKOUT/tests/cluster/released
# Held data must not expire, however old the fixture gets.
readonly KEEP_FOR_EVER='sed -i "/^\[site\]/a keep_held_seconds = 0" bbd.toml'

# stored_site EDIT: a sandbox, and the programs that save and restore.
stored_site() {
  new_site --show "$CHECKOUT/build/python" --show "$CISTERN_PREFIX/python" --edit "$KEEP_FOR_EVER; $1"
  cp "$CISTERN_PROGRAMS"/{actor,scr_actor,veloc_actor} "$STORED"/{tensors.py,tree.sh} .
  echo "persistent = checkpoints/veloc" >veloc.cfg
}

on_two_ranks() {
  as_user env SCR_PREFIX=checkpoints/scr LD_LIBRARY_PATH="$CISTERN_PREFIX/lib:$CISTERN_PREFIX/lib/cistern/compat/lib" \
    mpirun --oversubscribe -n 2 "$@"
}
tensors() { as_user "$CISTERN_PREFIX/python/bin/python" tensors.py "$1"; }

#!/bin/bash
# Stores one of everything with a release, as a fixture for released.sh. It needs root, and that
# release's build directory after its tests have run: store-release.sh BUILD_DIRECTORY RELEASE
# shellcheck source=tests/cluster/released/lib.sh disable=SC2016
: "${CISTERN_PREFIX:=$(realpath "$1")/tests/cluster/prefix}" "${CISTERN_PROGRAMS:=$(realpath "$1")/bin}"
export CISTERN_PREFIX CISTERN_PROGRAMS CISTERN_SANDBOX=/var/tmp/cistern-fixture
source "$(dirname "$0")/released/lib.sh"

store_checkpoints() {
  on_two_ranks ./actor elements=1000 open=destination=checkpoints/arrays odd-bytes save=7 drained close
  on_two_ranks ./actor open=destination=checkpoints/files save-files=5 drained close
  on_two_ranks ./scr_actor init in=checkpoints/scr/files checkpoint=c1 finalize
  on_two_ranks ./veloc_actor init=veloc.cfg save=1 file=2 finalize
  tensors save
}

store_persistent_buffer_and_dataset() {
  as_user bbctl persistent create db --capacity 128MiB --protection mirror
  submit --nodes=2 <<'END'
#BB persistentdw name=db
#BB dataset name=input source=input
srun bash -c './tree.sh $BB_PERSISTENT_db/$SLURM_PROCID $SLURM_PROCID'
END
  finish COMPLETED
}

# Its files, its checkpoint and a transfer that nobody waits for all fail to drain.
store_held_buffer() {
  submit --nodes=4 <<'END'
#BB buffer capacity=256MiB protection=parity
#BB stage_in source=input destination=$BB_JOB/input mode=lazy
#BB stage_out source=$BB_JOB destination=blocked/files
#BB checkpoint destination=undrained
diff -r input $BB_JOB/input
srun bash -c './tree.sh $BB_JOB/$SLURM_PROCID $SLURM_PROCID; yes $SLURM_PROCID | head -c 1M >$BB_JOB/$SLURM_PROCID/striped'
srun ./actor elements=1000 open pause=opened save=9 protected stage-out=blocked/transfer pause=saved
END
  eventually test -e opened.reached
  chmod 555 undrained/actor && touch opened.go
  eventually test -e saved.reached
  eventually buffer_shows '.striped_bytes > 0'
  touch saved.go
  eventually buffer_shows '.state == "held"'
}

store_held_run() {
  expect_exit 1 as_user bbctl run --device run --bb 'stage_out source=$BB_JOB destination=blocked/run' -- \
    bash -c './tree.sh $BB_JOB/0 0'
}

stored_site 'echo FirstJobId=9001 >>slurm.conf'
touch blocked && mkdir input && echo input >input/file && hand_over
store_checkpoints
store_persistent_buffer_and_dataset
store_held_buffer
store_held_run
bb-sandbox down "$SANDBOX"

cd "$SANDBOX" && mv "$WORK" stored
tar --create --sparse --numeric-owner --xz --file="$STORED/$2.tar.xz" --exclude='*.sock' \
  devices state/*/{cistern,datasets,persistent} stored/{checkpoints,run}

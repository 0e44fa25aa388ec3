#!/bin/bash
# Shows that the tests can fail: takes one safeguard at a time out of a copy of the source, and
# expects some seed of the simulator to notice, or else a unit test.
set -euo pipefail
cd "$(dirname "$0")/../.."

conf/install-packages.sh build >&2
copy=$PWD/build/mutants
mkdir -p "$copy"
git ls-files -z | while read -rd '' file; do # A run that was interrupted has left a mutant there.
  cmp -s "$file" "$copy/$file" || cp --parents "$file" "$copy"
done
cmake -S "$copy" --preset release >/dev/null

survivors=0
# mutate NAME SED-SCRIPT FILE...
mutate() {
  local file
  for file in "${@:3}"; do
    sed "$2" "$file" >"$copy/$file"
    if cmp -s "$file" "$copy/$file"; then echo "$1: $file no longer has it" >&2 && exit 2; fi
  done
  cmake --build "$copy/build/release" --target simulate >/dev/null
  local failed
  failed=$("$copy/build/release/bin/simulate" --seeds 100 2>/dev/null | awk '{print $5}') || true
  echo "without $1, $failed of 100 seeds fail"
  if ((failed == 0)); then
    cmake --build "$copy/build/release" --target unit_tests >/dev/null
    if "$copy/build/release/bin/unit_tests" &>/dev/null; then survivors=$((survivors + 1)); else echo "  but a unit test does"; fi
  fi
  cp --parents "${@:3}" "$copy"
}

mutate "the fsync of segments" '/TRY((\*file)->sync());/d' bbd/worker/store/segment_files.cpp
mutate "the check of a block's checksum" 's/if (std::ranges::equal(checksum_blocks/if (true || std::ranges::equal(checksum_blocks/' bbd/worker/store/segment_files.cpp
mutate "the check of a frame's epoch" 's/frame->epoch >= membership_.members\[raw(sender)\].since/true/' bbd/worker/fabric/messenger.cpp
mutate "new names for checkpoints' drains, fresh lookups and the check before a commit" \
  's/scratch_prefix(context) + unique_suffix()/scratch_prefix(context)/; /co_await \(tree_\?\.\)\?revalidate(/d; s/if (!changed.empty()) co_return kDone;/co_return kDone;/' \
  stage/{checkpoint/drain,temp_file_receiver,file_system}.cpp
mutate "the old bytes of a synced file" 's/if (!inode.sync.was_synced) {/if (true) {/' bbd/worker/metadata/undo_log.cpp
mutate "the memory of a block that could not be replicated" '/unreadable_\[{block.segment/d' bbd/worker/replication/mirror.cpp
mutate "the check for a newer file" 's/if (!options.keeps_newer)/if (true)/' stage/placement.cpp
((survivors == 0))

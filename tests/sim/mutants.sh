#!/bin/bash
# Shows that the tests can fail: takes one safeguard at a time out of a copy of the source, and
# expects some seed of the simulator to notice, or else a unit test.
set -euo pipefail
cd "$(dirname "$0")/../.."

conf/install-packages.sh build >&2
copy=$PWD/build/mutants
mkdir -p "$copy"
git ls-files -z | xargs -0 cp --parents --update --preserve=timestamps --target-directory="$copy"
cmake -S "$copy" --preset release >/dev/null

survivors=0
# mutate NAME FILE SED-SCRIPT
mutate() {
  sed "$3" "$2" >"$copy/$2"
  if cmp -s "$2" "$copy/$2"; then echo "$1: $2 no longer has it" >&2 && exit 2; fi
  cmake --build "$copy/build/release" --target simulate >/dev/null
  local failed
  failed=$("$copy/build/release/bin/simulate" --seeds 100 2>/dev/null | awk '{print $5}') || true
  echo "without $1, $failed of 100 seeds fail"
  if ((failed == 0)); then
    cmake --build "$copy/build/release" --target unit_tests >/dev/null
    if "$copy/build/release/bin/unit_tests" &>/dev/null; then survivors=$((survivors + 1)); else echo "  but a unit test does"; fi
  fi
  cp "$2" "$copy/$2"
}

mutate "the fsync of segments" bbd/store/segment_files.cpp '/TRY((\*file)->sync());/d'
mutate "the check of a block's checksum" bbd/store/segment_files.cpp 's/if (std::ranges::equal(checksum_blocks/if (true || std::ranges::equal(checksum_blocks/'
mutate "the check of a frame's epoch" bbd/fabric/messenger.cpp 's/frame->epoch >= membership_.members\[raw(sender)\].since/true/'
mutate "a new name for each checkpoint's drain" stage/checkpoint_drain.cpp 's/ + unique_suffix()//; s/if (!changed.empty()) co_return kDone;/co_return kDone;/'
mutate "the old bytes of a synced file" bbd/meta/undo_log.cpp 's/if (!inode.sync.was_synced) {/if (true) {/'
mutate "the memory of a block that could not be copied" bbd/protect/mirror.cpp '/unreadable_\[{block.segment/d'
mutate "the check for a newer file" stage/placement.cpp 's/if (terms.keeps_newer) {/if (false) {/'
((survivors == 0))

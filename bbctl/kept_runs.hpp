// Cleans up *kept runs*: the directories that `bbctl run` leaves on a device because they hold a
// failed command's leftovers, which are files that no stage_out took.
//
// No daemon looks after them, so later runs evict them. That is best effort: a directory that
// cannot be marked or erased stays, and no error is reported.
#pragma once

#include <cstdint>
#include <string>

namespace cistern::bbctl {

/// Marks `site`, the directory in which a `bbctl run` has all its state, as a kept run. Then erases
/// all but this user's newest four.
void note_kept_run(const std::string& site);
/// Erases this user's kept runs, the oldest first, until `device` has `wanted_bytes` free.
void evict_kept_runs(const std::string& device, uint64_t wanted_bytes);

}  // namespace cistern::bbctl

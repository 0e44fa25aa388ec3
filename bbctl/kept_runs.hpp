// The directories that `bbctl run` leaves on a device for a failed command's leftovers.
//
// No daemon looks after them, so it is later runs that make them give way.
#pragma once

#include <cstdint>
#include <string>

namespace cistern::bbctl {

/// Marks `site` as such a directory, and erases the oldest of this user's beyond a few.
void note_kept_run(const std::string& site);
/// Erases this user's, the oldest first, until `device` has so many bytes free.
void evict_kept_runs(const std::string& device, uint64_t wanted_bytes);

}  // namespace cistern::bbctl

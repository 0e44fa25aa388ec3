// Finds a job's leftovers: the files that it wrote in the buffer, and that no stage_out has copied.
#pragma once

#include "common/plan/plan.hpp"
#include "stage/tree.hpp"

namespace cistern::stage {

/// True if a file in the buffer exists nowhere else. An unchanged input has an origin, and a file
/// that has drained has a drain tag.
inline bool is_only_copy(const Info& info) {
  return info.kind == Kind::kFile && info.origin == 0 && info.drain_tag == 0;
}

/// Describes the leftovers in a few words, as in "3 files (2 MiB), such as '$BB_JOB/a'". Returns an
/// empty string if there are none. Call it after `directives` have run. Files that their exclude=
/// names do not count.
Async<std::string> describe_leftovers(ReadableTree& buffer, std::span<const Staging> directives);

}  // namespace cistern::stage

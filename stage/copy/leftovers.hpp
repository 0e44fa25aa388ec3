// Finds the files that a job wrote and that no stage_out has taken.
#pragma once

#include "common/plan/plan.hpp"
#include "stage/tree.hpp"

namespace cistern::stage {

/// For a file in the buffer. An unchanged input has its origin, and one that has drained has a
/// mark.
inline bool is_only_copy(const Info& info) {
  return info.kind == Kind::kFile && info.origin == 0 && info.drain_tag == 0;
}

/// Says in a few words what they are, as in "3 files (2 MiB), such as '$BB_JOB/a'". Empty if there
/// are none. It comes after `directives` have run. What their exclude= names does not count.
Async<std::string> describe_leftovers(ReadableTree& buffer, std::span<const Staging> directives);

}  // namespace cistern::stage

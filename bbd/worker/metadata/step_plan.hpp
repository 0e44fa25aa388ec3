// Checks a transaction's steps against a shard's state, and works out the changes that they make.
#pragma once

#include "bbd/worker/metadata/state.hpp"

namespace cistern::metadata {

/// Returns the changes that the steps make, without applying them. Every step is checked against
/// `state` as it is, not as the earlier steps would leave it. EAGAIN if one does not find what it
/// expects.
Result<Changes> plan_steps(const State& state, const Steps& steps, int64_t now_ns);

}  // namespace cistern::metadata

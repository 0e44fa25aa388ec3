// Checks a transaction's steps against a shard's state, and works out the changes that they make.
#pragma once

#include "bbd/worker/metadata/state.hpp"

namespace cistern::metadata {

Result<Changes> plan_steps(const State& state, const Steps& steps, int64_t now_ns);

}  // namespace cistern::metadata

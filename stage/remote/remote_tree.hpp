// A tree on another machine, which can only be read.
#pragma once

#include "common/control/client.hpp"
#include "stage/tree.hpp"

namespace cistern::stage::remote {

/// `server` must outlive it. A file that only grows keeps the size at which it was first seen, so
/// that a running job's log can be copied.
std::unique_ptr<ReadableTree> make_tree(const Client& server);

}  // namespace cistern::stage::remote

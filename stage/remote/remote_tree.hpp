// The client for a tree on another machine, which can only be read. tree_server.hpp is the server.
#pragma once

#include "common/control/client.hpp"
#include "stage/tree.hpp"

namespace cistern::stage::remote {

/// Makes a tree that sends its calls to `server`, which must outlive it. A file that is being
/// written and only grows keeps the size at which it was first seen, so that a running job's log
/// can be copied.
std::unique_ptr<ReadableTree> make_tree(const Client& server);

}  // namespace cistern::stage::remote

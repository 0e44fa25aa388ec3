// The real transport: libfabric, driven from the loop.
#pragma once

#include <memory>

#include "bbd/fabric/transport.hpp"
#include "bbd/runtime/loop.hpp"
#include "common/config.hpp"

namespace cistern::fabric {

/// The transport must live as long as the loop runs, and the process must not fork afterwards.
Result<std::unique_ptr<Transport>> open_transport(Loop& loop, const FabricConfig& config,
                                                  const std::string& source_address);

}  // namespace cistern::fabric

// The real transport: libfabric, driven from the loop.
#pragma once

#include <memory>

#include "bbd/worker/fabric/transport.hpp"
#include "common/runtime/loop.hpp"
#include "common/site/config.hpp"

namespace cistern::fabric {

/// The transport must live as long as the loop runs, and the process must not fork afterwards.
/// It says how it goes in `used`, if that is given.
Result<std::unique_ptr<Transport>> open_transport(Loop& loop, const FabricConfig& config,
                                                  const std::string& source_address,
                                                  FabricUse* used = nullptr);

/// Opens the same rails with as much memory, and closes them again.
Result<FabricUse> try_fabric(const FabricConfig& config, const std::string& source_address);

}  // namespace cistern::fabric

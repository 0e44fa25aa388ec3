// The real Transport, which uses libfabric and is driven by the event loop.
#pragma once

#include <memory>

#include "bbd/worker/fabric/transport.hpp"
#include "common/runtime/loop.hpp"
#include "common/site/config.hpp"

namespace cistern::fabric {

/// Opens a transport on the rails that open_rails (rails.hpp) chooses, and describes them in `used`
/// unless that is null. A worker opens one for each member that it runs, and one for each
/// persistent buffer that its job uses. The transport must live as long as the loop runs, and the
/// process must not fork afterwards.
Result<std::unique_ptr<Transport>> open_transport(Loop& loop, const FabricConfig& config,
                                                  const std::string& source_address,
                                                  FabricUse* used = nullptr);

/// Tests whether open_transport would work: opens the same rails with as much registered memory,
/// describes them, and closes them again.
Result<FabricUse> try_fabric(const FabricConfig& config, const std::string& source_address);

}  // namespace cistern::fabric

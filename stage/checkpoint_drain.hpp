// Copies one committed checkpoint version to backing storage.
#pragma once

#include "stage/transfer.hpp"

namespace cistern::stage {

/// Copies the version in `source` to `directory`/<version>, points `latest` at the newest, and then
/// retires all but the newest `keep`. Interrupted at any step, it leaves every earlier version
/// whole, and may be run again. Its value is a warning for each version that could not be retired.
Async<std::vector<std::string>> drain_version(const Context& context, const std::string& source,
                                              const std::string& directory, uint32_t keep);

}  // namespace cistern::stage

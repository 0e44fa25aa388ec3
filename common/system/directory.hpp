// Lists a directory without std::filesystem's exceptions.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern {

/// Returns the names in a directory, sorted.
Result<std::vector<std::string>> list_directory(const std::string& path);
/// Like list_directory(), but a directory that cannot be listed counts as empty.
std::vector<std::string> names_in(const std::string& path);

}  // namespace cistern

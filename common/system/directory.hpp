// Lists a directory without std::filesystem's exceptions.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern {

/// The names in it, sorted.
Result<std::vector<std::string>> list_directory(const std::string& path);
/// The same, where one that cannot be listed counts as empty.
std::vector<std::string> names_in(const std::string& path);

}  // namespace cistern

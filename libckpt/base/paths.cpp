#include "libckpt/base/paths.hpp"

#include <filesystem>

namespace cistern::ckpt {

std::string absolute_path(const std::string& path) {
  std::error_code unknown;
  std::string absolute = std::filesystem::absolute(path, unknown);
  while (absolute.size() > 1 && absolute.ends_with('/')) absolute.pop_back();
  return absolute;
}

std::string resolve_parent(const std::string& path) {
  const std::filesystem::path absolute = absolute_path(path);
  std::error_code error;
  const auto parent = std::filesystem::weakly_canonical(absolute.parent_path(), error);
  return (error ? absolute : parent / absolute.filename()).lexically_normal();
}

}  // namespace cistern::ckpt

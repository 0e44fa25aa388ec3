// Turns the paths that an application gives into absolute ones.
#pragma once

#include <string>

#include "common/plan/location.hpp"

namespace cistern::ckpt {

/// Makes `path` absolute from the working directory, and drops slashes at its end. It follows no
/// symbolic link.
std::string absolute_path(const std::string& path);

/// Makes `path` absolute, and resolves the symbolic links in all but its last component.
std::string resolve_parent(const std::string& path);

/// True if an application's path starts with the text "$BB_JOB", which no shell has expanded.
inline bool starts_with_buffer_variable(const std::string& path) {
  return path.starts_with(Location::job_files().text());
}

}  // namespace cistern::ckpt

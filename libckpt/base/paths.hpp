// Makes absolute the paths that an application gives.
#pragma once

#include <string>

#include "common/plan/location.hpp"

namespace cistern::ckpt {

/// From the working directory, with no link followed.
std::string absolute_path(const std::string& path);

/// Absolute, and with the links in its directory resolved.
std::string resolve_parent(const std::string& path);

/// True if an application's path starts with the text "$BB_JOB", which no shell has expanded.
inline bool starts_with_buffer_variable(const std::string& path) {
  return path.starts_with(Location::job_files().text());
}

}  // namespace cistern::ckpt

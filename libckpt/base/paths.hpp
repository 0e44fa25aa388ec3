// Makes absolute the paths that an application gives.
#pragma once

#include <string>

namespace cistern::ckpt {

/// From the working directory, with no link followed.
std::string absolute_path(const std::string& path);

/// Absolute, and with the links in its directory resolved.
std::string resolve_parent(const std::string& path);

}  // namespace cistern::ckpt

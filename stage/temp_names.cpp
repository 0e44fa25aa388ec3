#include "stage/temp_names.hpp"

#include <fmt/format.h>

#include <random>

namespace cistern::stage {

std::string unique_suffix() {
  thread_local std::random_device entropy;
  return fmt::format("{:08x}{:08x}", entropy(), entropy());
}

}  // namespace cistern::stage

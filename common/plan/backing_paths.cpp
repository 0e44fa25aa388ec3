#include "common/plan/backing_paths.hpp"

namespace cistern {
namespace {

/// The location that a type=list directive counts as.
Location anywhere() { return Location::file_system("/"); }

Location location_of_source(const Staging& in) {
  if (in.is_list()) return anywhere();
  const size_t wildcard = in.source.text().find_first_of("*?[");
  if (wildcard == std::string::npos) return in.source;
  return in.source.truncated(std::max<size_t>(in.source.text().rfind('/', wildcard), 1));
}

}  // namespace

std::vector<Location> backing_paths_read(const Plan& plan) {
  std::vector<Location> locations;
  const auto add = [&](const std::vector<Staging>& directives) {
    for (const Staging& in : directives) locations.push_back(location_of_source(in));
  };
  add(plan.stage_in);
  for (const Volume& volume : plan.volumes) {
    add(volume.stage_in);
    if (!volume.is_persistent()) locations.push_back(volume.source);
  }
  return locations;
}

std::vector<Location> backing_paths_written(const Plan& plan) {
  std::vector<Location> locations;
  const auto add = [&](const std::vector<Staging>& directives) {
    for (const Staging& out : directives)
      locations.push_back(out.is_list() ? anywhere() : out.destination);
  };
  add(plan.stage_out);
  for (const Volume& volume : plan.volumes) add(volume.stage_out);
  if (plan.cache() != nullptr) locations.push_back(plan.cache()->source);
  if (plan.checkpoint) locations.push_back(plan.checkpoint->destination);
  return locations;
}

}  // namespace cistern

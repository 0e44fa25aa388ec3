#include "common/plan/places.hpp"

namespace cistern {
namespace {

/// What a list counts as naming.
Location anywhere() { return Location::file_system("/"); }

Location place_of_source(const Staging& in) {
  if (in.is_list()) return anywhere();
  const size_t wildcard = in.source.text().find_first_of("*?[");
  if (wildcard == std::string::npos) return in.source;
  return in.source.truncated(std::max<size_t>(in.source.text().rfind('/', wildcard), 1));
}

}  // namespace

std::vector<Location> places_read(const Plan& plan) {
  std::vector<Location> places;
  const auto add = [&](const std::vector<Staging>& directives) {
    for (const Staging& in : directives) places.push_back(place_of_source(in));
  };
  add(plan.stage_in);
  for (const Volume& volume : plan.volumes) {
    add(volume.stage_in);
    if (!volume.is_persistent()) places.push_back(volume.source);
  }
  return places;
}

std::vector<Location> places_written(const Plan& plan) {
  std::vector<Location> places;
  const auto add = [&](const std::vector<Staging>& directives) {
    for (const Staging& out : directives)
      places.push_back(out.is_list() ? anywhere() : out.destination);
  };
  add(plan.stage_out);
  for (const Volume& volume : plan.volumes) add(volume.stage_out);
  if (plan.cache() != nullptr) places.push_back(plan.cache()->source);
  if (plan.checkpoint) places.push_back(plan.checkpoint->destination);
  return places;
}

}  // namespace cistern

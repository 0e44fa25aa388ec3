#include "common/plan/places.hpp"

namespace cistern {
namespace {

std::string place_of_source(const Staging& in) {
  if (in.is_list()) return "/";
  const size_t wildcard = in.source.find_first_of("*?[");
  if (wildcard == std::string::npos) return in.source;
  return in.source.substr(0, std::max<size_t>(in.source.rfind('/', wildcard), 1));
}

}  // namespace

std::vector<std::string> places_read(const Plan& plan) {
  std::vector<std::string> places;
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

std::vector<std::string> places_written(const Plan& plan) {
  std::vector<std::string> places;
  const auto add = [&](const std::vector<Staging>& directives) {
    for (const Staging& out : directives) places.push_back(out.is_list() ? "/" : out.destination);
  };
  add(plan.stage_out);
  for (const Volume& volume : plan.volumes) add(volume.stage_out);
  if (plan.cache() != nullptr) places.push_back(plan.cache()->source);
  if (plan.checkpoint) places.push_back(plan.checkpoint->destination);
  return places;
}

}  // namespace cistern

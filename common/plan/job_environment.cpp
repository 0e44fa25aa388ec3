#include "common/plan/job_environment.hpp"

#include <array>

#include "common/base/text.hpp"
#include "common/plan/volumes.hpp"

namespace cistern {
namespace {

bool is_buffer_variable(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"BB_ROOT", "BB_JOB", "BB_LOCAL", "DW_JOB_STRIPED", "DW_JOB_PRIVATE", "DW_JOB_STRIPED_CACHE",
       "DW_JOB_LDBAL_CACHE"});
  return std::ranges::count(kNames, name) > 0 || name.starts_with("BB_DATASET_") ||
         name.starts_with("BB_PERSISTENT_") || name.starts_with("DW_PERSISTENT_STRIPED_");
}

}  // namespace

/// DataWarp's variables end in a slash, which scripts written for it rely on.
std::vector<Variable> job_environment(const std::string& root, const Plan& plan) {
  if (plan.is_bare && plan.volumes.empty()) return {};
  std::vector<Variable> variables{{"BB_ROOT", root}};
  const auto add = [&](const std::string& ours, const std::string& theirs,
                       const std::string& path) {
    if (!ours.empty()) variables.push_back({ours, path});
    if (!theirs.empty()) variables.push_back({theirs, path + "/"});
  };
  const std::string top = mount_point(root);
  if (!plan.is_bare) add("BB_JOB", "DW_JOB_STRIPED", top);
  if (plan.has_local) add("BB_LOCAL", "DW_JOB_PRIVATE", join_path(top, kLocalName));
  for (const char* theirs : {"DW_JOB_STRIPED_CACHE", "DW_JOB_LDBAL_CACHE"}) {
    if (plan.cache() != nullptr) add("", theirs, top);
  }
  for (size_t index = 0; index < plan.volumes.size(); ++index) {
    const Volume& volume = plan.volumes[index];
    add(variable_of(volume),
        volume.is_persistent() ? "DW_PERSISTENT_STRIPED_" + variable_name(volume.name) : "",
        volume_point(root, index));
  }
  return variables;
}

std::vector<std::string> buffer_variables_in(const char* const* environment) {
  std::vector<std::string> names;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view name = split(*environment, '=').front();
    if (is_buffer_variable(name)) names.emplace_back(name);
  }
  return names;
}

}  // namespace cistern

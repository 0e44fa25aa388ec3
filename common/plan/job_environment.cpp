#include "common/plan/job_environment.hpp"

#include <array>
#include <filesystem>

#include "common/base/text.hpp"
#include "common/plan/volumes.hpp"
#include "common/system/posix.hpp"

namespace cistern {
namespace {

constexpr std::string_view kInterceptionLibrary = "/libcistern-intercept.so";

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

std::string preload_for(const Plan& plan) {
  if (!plan.intercept.value_or(false)) return "";
  const std::string path = sibling_program(fmt::format("../lib/cistern{}", kInterceptionLibrary));
  return std::filesystem::path(path).lexically_normal();
}

std::string preloads_with(std::string_view inherited, const std::string& preload) {
  std::string libraries(inherited);
  // The loader takes both colons and spaces to separate them.
  for (size_t at = 0; (at = libraries.find(kInterceptionLibrary)) != std::string::npos;) {
    const size_t before = libraries.find_last_of(": ", at);
    const size_t end = at + kInterceptionLibrary.size();
    before == std::string::npos ? libraries.erase(0, end + 1)
                                : libraries.erase(before, end - before);
  }
  return libraries.empty() || preload.empty() ? libraries + preload : libraries + ":" + preload;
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

#include "libckpt/options.hpp"

#include <array>
#include <filesystem>

#include "common/manifest.hpp"
#include "common/plan/parser.hpp"
#include "common/plan/paths.hpp"
#include "common/plan/settings.hpp"
#include "common/posix.hpp"

namespace cistern::ckpt {
namespace {

constexpr auto kKeys = std::to_array<KeyRule>({
    {"destination"},
    {"keep"},
    {"fresh", "no|yes"},
    {"protection", "none", "mirror|parity"},
});

JobFacts facts_from_environment() {
  const auto variable_or = [](const char* name, const char* otherwise) {
    const std::string value = environment_variable(name);
    return value.empty() ? otherwise : value;
  };
  std::error_code unknown;
  return {.directory = std::filesystem::current_path(unknown),
          .user = environment_variable("USER"),
          .home = environment_variable("HOME"),
          .name = environment_variable("SLURM_JOB_NAME"),
          .job_id = variable_or("SLURM_JOB_ID", "0"),
          .restart_count = variable_or("SLURM_RESTART_COUNT", "0"),
          .is_array = !environment_variable("SLURM_ARRAY_TASK_ID").empty(),
          .array_job_id = environment_variable("SLURM_ARRAY_JOB_ID"),
          .array_task_id = environment_variable("SLURM_ARRAY_TASK_ID")};
}

/// umask(2) cannot tell it without changing it under the program's other threads.
uint32_t current_umask() {
  constexpr std::string_view kLabel = "\nUmask:";
  const auto status = read_file("/proc/self/status", kMiB);
  const size_t at = status ? status->find(kLabel) : std::string::npos;
  if (at == std::string::npos) return 077;
  return static_cast<uint32_t>(std::stoul(status->substr(at + kLabel.size()), nullptr, 8));
}

}  // namespace

Result<Options> read_options(const std::string& name, std::string_view text) {
  TRY(check_name(name));
  TRY_LET(written, read_settings(text));
  TRY_LET(settings, Settings::check(written, kKeys));
  const JobFacts facts = facts_from_environment();
  Options options{{.name = name, .umask = current_umask()}, settings.is("fresh", "yes")};
  if (const auto destination = settings.find("destination")) {
    TRY_LET(path, resolve_backing_path(*destination, facts));
    options.request.destination = path;
  }
  if (const auto count = settings.find("keep")) {
    TRY_LET(keep, parse_keep(*count));
    options.request.keep = keep;
  }
  // A shell has had its turn at this one, so it is taken as it stands.
  if (const std::string fallback = environment_variable("CISTERN_CKPT_DIR"); !fallback.empty()) {
    options.request.fallback_destination = std::filesystem::path(facts.directory) / fallback;
  }
  return options;
}

}  // namespace cistern::ckpt

#include "libckpt/base/options.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/base/text.hpp"
#include "common/checkpoint/manifest.hpp"
#include "common/plan/checkpoint_keys.hpp"
#include "common/plan/object_path.hpp"
#include "common/system/posix.hpp"

namespace cistern::ckpt {
namespace {

constexpr auto kOwnKeys = std::to_array<KeyRule>(
    {{"fresh", "no|yes"}, {"arena"}, {"signal"}, {"margin"}, {"time_limit"}});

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

/// Reads the umask from /proc. umask(2) would have to change it, under the program's other threads.
uint32_t current_umask() {
  constexpr std::string_view kLabel = "\nUmask:";
  const auto status = read_file("/proc/self/status", kMiB);
  const size_t at = status ? status->find(kLabel) : std::string::npos;
  if (at == std::string::npos) return 077;
  return static_cast<uint32_t>(std::stoul(status->substr(at + kLabel.size()), nullptr, 8));
}

Result<std::vector<int>> parse_signals(std::string_view list) {
  const std::map<std::string, int> known{{"term", SIGTERM}, {"usr1", SIGUSR1}, {"usr2", SIGUSR2},
                                         {"int", SIGINT},   {"hup", SIGHUP},   {"urg", SIGURG},
                                         {"xcpu", SIGXCPU}};
  std::vector<int> signals;
  if (lowercase(list) == "none") return signals;
  for (const std::string_view written : split(list, ',')) {
    const std::string name = lowercase(written);
    const auto signal = known.find(name.substr(name.starts_with("sig") ? 3 : 0));
    if (signal == known.end()) {
      return fail(EINVAL, "signal= cannot be {}; use TERM, USR1, USR2, INT, HUP, URG, XCPU or none",
                  quote(written));
    }
    signals.push_back(signal->second);
  }
  return signals;
}

Result<StopOptions> read_stop_options(const Settings& settings) {
  StopOptions stop;
  if (const auto written = settings.find("signal")) {
    TRY_LET(signals, parse_signals(*written));
    stop.signals = signals;
  }
  if (const auto written = settings.find("margin")) {
    TRY_LET(seconds, parse_seconds(*written));
    stop.margin_seconds = seconds;
  }
  if (const auto written = settings.find("time_limit")) {
    TRY_LET(seconds, parse_seconds(*written));
    stop.time_limit_seconds = seconds;
  }
  return stop;
}

}  // namespace

Result<Options> read_options(const std::string& name, std::string_view text,
                             const std::optional<CheckpointPolicy>& directive) {
  TRY(check_name(name));
  TRY_LET(written, read_settings(text));
  std::vector<KeyRule> keys(kCheckpointKeys.begin(), kCheckpointKeys.end());
  std::ranges::copy(kOwnKeys, std::back_inserter(keys));
  TRY_LET(settings, Settings::check(written, keys));
  const JobFacts facts = facts_from_environment();
  TRY_LET(policy, read_checkpoint_keys(settings, facts, directive.value_or(CheckpointPolicy{})));
  if (policy.destination.empty()) {
    // A shell has already expanded this path, so it is taken literally.
    const std::string fallback = environment_variable("CISTERN_CKPT_DIR");
    if (fallback.empty()) {
      return fail(EINVAL,
                  "checkpoints have no destination; set CISTERN_CKPT_DIR, or add "
                  "'#BB checkpoint destination=DIR' to the job script");
    }
    policy.destination = Location::file_system(std::filesystem::path(facts.directory) / fallback);
    if (Location::parse(fallback).in_object_store()) {
      TRY_LET(directory, read_object_directory(fallback));
      policy.destination = directory;
      TRY(check_destination(policy));
    }
  }
  TRY_LET(stop, read_stop_options(settings));
  Options options{{name, policy, current_umask()}, settings.is("fresh", "yes"), {}, stop};
  if (const auto size = settings.find("arena")) {
    TRY_LET(bytes, parse_size(*size));
    if (bytes < kChunkBytes) return fail(EINVAL, "arena={} is too small; use 1MiB or more", *size);
    options.arena_bytes = bytes;
  }
  return options;
}

}  // namespace cistern::ckpt

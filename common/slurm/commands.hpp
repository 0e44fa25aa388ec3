// Runs Slurm's own commands. Their options and output are the same from release to release, and
// unlike libslurm they can be used in any process, the plugin's hooks among them.
#pragma once

#include <chrono>
#include <ctime>
#include <map>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern {

/// Runs a command such as {"scontrol", "requeue", "7"}, and returns what it prints. If it fails,
/// that output is the error's message. The variables with which users set those commands' defaults
/// have no effect on it. Blocks, as all the calls here that run a command do.
Result<std::string> ask_slurm(std::vector<std::string> command);

/// Parses the Key=Value settings that scontrol prints. If a key comes twice, the first counts.
class Printout {
 public:
  /// With `several_on_a_line`, spaces separate settings too, as in `scontrol show node`.
  Printout(std::string text, bool several_on_a_line);

  /// Returns a setting's value, or "" if it is missing.
  [[nodiscard]] std::string text(const std::string& key) const;
  /// True if a setting's comma-separated value has `item`, in any case.
  [[nodiscard]] bool lists(const std::string& key, std::string_view item) const;
  /// Returns a setting as seconds. Zero if it does not begin with a number.
  [[nodiscard]] std::chrono::seconds seconds(const std::string& key) const;

 private:
  std::map<std::string, std::string> values_;
};

/// Returns squeue's --Format fields for exactly that job, and not for the rest of its array. A
/// field that is not set is empty. A field that can hold any text must come last, and is cut at the
/// end of its first line.
Result<std::vector<std::string>> job_fields(uint32_t job, const std::vector<std::string>& fields);

/// Puts a batch job back in the queue. It fails for one that may not be requeued.
Status requeue_job(uint32_t job);
/// Cancels a job if it is running. A job that is back in the queue is left alone.
Status cancel_running_job(uint32_t job);

/// True if slurmctld says that it started after `moment`. From Slurm 23.11, a reconfiguration
/// restarts it too.
bool has_controller_started_since(std::time_t moment);

}  // namespace cistern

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

/// What a command such as {"scontrol", "requeue", "7"} prints, which is the error if it fails. The
/// variables with which users set those commands' defaults have no effect on it.
Result<std::string> ask_slurm(std::vector<std::string> command);

/// Settings as scontrol prints them. Of two with one name, the first counts.
class Printout {
 public:
  Printout(std::string text, bool several_on_a_line);

  [[nodiscard]] std::string text(const std::string& key) const;
  [[nodiscard]] bool lists(const std::string& key, std::string_view item) const;
  /// Zero if it does not begin with a number.
  [[nodiscard]] std::chrono::seconds seconds(const std::string& key) const;

 private:
  std::map<std::string, std::string> values_;
};

/// squeue's --Format fields for exactly that job, and not for the rest of its array. Those that are
/// not set are empty. One that can hold any text must come last, and is cut at its first line's
/// end.
Result<std::vector<std::string>> job_fields(uint32_t job, const std::vector<std::string>& fields);

/// Puts a batch job back in the queue. It fails for one that may not be requeued.
Status requeue_job(uint32_t job);
/// Spares one that is back in the queue.
Status cancel_running_job(uint32_t job);

/// Whether slurmctld says so. From Slurm 23.11, a reconfiguration starts it anew too.
bool has_controller_started_since(std::time_t moment);

}  // namespace cistern

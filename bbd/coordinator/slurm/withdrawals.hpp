// Keeps Slurm from sending jobs with a buffer to nodes whose device cannot be used.
//
// Such a node's count of the pool's GRES is set to zero, so all other jobs still run there. The
// count that it had is recorded, and put back once the device works again.
#pragma once

#include <map>
#include <span>

#include "bbd/coordinator/slurm/scheduler.hpp"
#include "common/control/site_protocol.hpp"

namespace cistern::coordinator {

/// FailedDevices owns the one instance. Its calls block, so after load() they are made on the
/// scheduler's thread.
class Withdrawals {
 public:
  /// The withdrawn counts are stored at `path`. The file is written in `scratch` and then renamed
  /// (see Leadership).
  Withdrawals(Scheduler& scheduler, std::string path, std::string scratch)
      : scheduler_(scheduler), path_(std::move(path)), scratch_(std::move(scratch)) {}

  /// Reads what an earlier coordinator has withdrawn. Call it once, before reconcile().
  Status load();
  /// Withdraws the GRES of each pool that its node reports as unusable, and restores that of each
  /// pool that has recovered. It goes on after an error, and returns the last.
  Status reconcile(std::span<const NodeStats> nodes, Instant now);

 private:
  struct Withdrawn {
    std::string node;
    std::string gres;
    /// The count to restore, as Slurm wrote it, such as "10K".
    std::string count;
  };

  Status withdraw(const std::string& node, const std::string& gres);
  Status restore(const std::string& node, const std::string& gres);
  [[nodiscard]] std::vector<Withdrawn>::const_iterator find(const std::string& node,
                                                            const std::string& gres) const;
  [[nodiscard]] Status save() const;

  Scheduler& scheduler_;
  std::string path_;
  std::string scratch_;
  std::vector<Withdrawn> withdrawn_;
  /// When each node's GRES was last made zero. Slurm forgets that when it reads its settings again.
  std::map<std::pair<std::string, std::string>, Instant> checked_;
};

}  // namespace cistern::coordinator

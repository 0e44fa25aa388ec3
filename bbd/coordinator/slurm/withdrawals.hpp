// Keeps Slurm from sending jobs with a buffer to nodes whose device cannot be used.
//
// Such a node's count of the pool's GRES is set to zero, so all other jobs still run there. The
// count that it had is recorded, and put back once the device is well.
#pragma once

#include "bbd/coordinator/slurm/scheduler.hpp"
#include "common/control/site_protocol.hpp"

namespace cistern::coordinator {

/// Its calls block, and come from the scheduler's thread.
class Withdrawals {
 public:
  /// See Leadership for `scratch`.
  Withdrawals(Scheduler& scheduler, std::string path, std::string scratch)
      : scheduler_(scheduler), path_(std::move(path)), scratch_(std::move(scratch)) {}

  /// Comes first.
  Status load();
  /// Makes Slurm's counts follow what the nodes have last said of their pools.
  Status follow(std::span<const NodeFigures> nodes, Instant now);

 private:
  struct Withdrawn {
    std::string node;
    std::string gres;
    /// As Slurm wrote it, such as "10K".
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

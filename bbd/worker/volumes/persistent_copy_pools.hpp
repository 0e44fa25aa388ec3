// Runs the stage_in and stage_out directives that name a persistent buffer. The copying is done by
// the workers of the job that has attached it, each through its own PersistentClient, and counts
// against that job's limits on backing storage.
#pragma once

#include "bbd/worker/staging/copy_pool.hpp"
#include "bbd/worker/volumes/persistent_client.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::worker {

/// From the job's leader to one of the job's workers: carry out a work item between backing storage
/// and a persistent buffer.
struct PersistentWorkItem {
  static constexpr std::string_view kName = "stage.persistent_work_item";
  using Reply = stage::WorkItem::Reply;
  /// The persistent buffer's index in Plan::volumes.
  uint32_t volume = 0;
  stage::WorkItem work_item;
};

/// Volumes owns one, which serves all of the job's persistent buffers.
class PersistentCopyPools {
 public:
  /// Returns this worker's client of a persistent buffer, given that buffer's index in
  /// Plan::volumes.
  using FindClient = std::function<Async<PersistentClient*>(uint32_t)>;

  /// `staging` and `rpc` are those of the job's own buffer.
  PersistentCopyPools(const stage::Context& staging, fabric::Rpc& rpc, FindClient find);

  /// Runs one directive for the persistent buffer `volume`, and spreads the copying over the job's
  /// workers. Only the leader calls it. If `redirect` is not empty, a stage-out goes under that
  /// directory.
  Task<Outcome> run(uint32_t volume, const Staging& directive, const JobFacts& job,
                    const Location& redirect);

  /// What this worker has copied into and out of persistent buffers.
  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  class CopyPool;

  Async<stage::WorkItem::Reply> carry_out(const PersistentWorkItem& request);

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  FindClient find_;
  Tally tally_;
};

}  // namespace cistern::worker

// Stages to and from a persistent buffer, on the workers of a job that has attached it.
#pragma once

#include "bbd/worker/staging/copy_pool.hpp"
#include "bbd/worker/volumes/persistent_client.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::worker {

struct PersistentWorkItem {
  static constexpr std::string_view kName = "stage.guest_piece";
  using Reply = stage::WorkItem::Reply;
  uint32_t volume = 0;
  stage::WorkItem work_item;
};

class PersistentCopyPools {
 public:
  /// By a volume's place in the plan.
  using FindClient = std::function<Async<PersistentClient*>(uint32_t)>;

  /// `staging` and `rpc` are those of the job's own buffer.
  PersistentCopyPools(const stage::Context& staging, fabric::Rpc& rpc, FindClient find);

  /// One worker directs all of them.
  Task<Outcome> run(uint32_t volume, const Staging& directive, const JobFacts& job,
                    const Location& redirect);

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

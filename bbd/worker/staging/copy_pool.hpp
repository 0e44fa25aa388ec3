// The buffer's workers as staging's crew, within the site's limits on backing storage.
#pragma once

#include "bbd/worker/fabric/rpc.hpp"
#include "bbd/worker/staging/stream_slots.hpp"
#include "stage/copy/work_item.hpp"

namespace cistern::worker {

/// To the leader, which alone can hold the whole buffer to its limits.
struct Throttle {
  static constexpr std::string_view kName = "stage.pay";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  uint64_t bytes = 0;
  bool ahead = false;
};

/// What one worker has moved.
struct Tally {
  Moved staged_in;
  Moved drained;

  void count(const stage::WorkItem& work_item, const stage::WorkItem::Reply& reply);
};

class CopyPool final : public stage::CopyPool {
 public:
  CopyPool(Clock& clock, fabric::Rpc& rpc, stage::Trees trees, const Assignment& assignment);

  [[nodiscard]] uint32_t size() const override { return rpc_.node_count(); }
  Async<stage::WorkItem::Reply> assign(NodeId worker, const stage::WorkItem& work_item) override;
  Async<> before_replacing(std::vector<Location> paths) override;
  Async<> throttle(uint64_t bytes, bool ahead) override;
  Task<stage::StreamSlot> take_stream(stage::Purpose purpose) override {
    return streams_.take(purpose);
  }

  StagingLimiter& limiter() { return limiter_; }
  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  Async<> serve_throttle(const Throttle& request);
  Async<stage::WorkItem::Reply> carry_out(const stage::WorkItem& work_item);

  fabric::Rpc& rpc_;
  stage::Trees trees_;
  StagingLimiter limiter_;
  StreamSlots streams_;
  /// An epoch in which no file has to be read from its source any more.
  Epoch complete_in_;
  bool is_cache_;
  Semaphore copiers_;
  Tally tally_;
};

}  // namespace cistern::worker

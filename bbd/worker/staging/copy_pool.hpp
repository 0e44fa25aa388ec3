// Spreads the copying of a transfer over the buffer's members, within the site's limits on backing
// storage.
//
// The code in stage/copy/ walks a source and divides it into *work items*: batches of small files,
// single files, and parts of large ones. This class sends each to a member, and carries out those
// that its own member is sent.
#pragma once

#include "bbd/worker/fabric/rpc.hpp"
#include "bbd/worker/staging/stream_slots.hpp"
#include "stage/copy/work_item.hpp"

namespace cistern::worker {

/// From any member to the leader, which alone can hold the whole buffer to its rate limit. The
/// reply means that `bytes` may now be moved to or from backing storage.
struct Throttle {
  static constexpr std::string_view kName = "stage.throttle";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  uint64_t bytes = 0;
  /// True for prefetching, which nobody waits for, and which has a lower priority.
  bool ahead = false;
};

/// How much one member has copied into and out of the buffer.
struct Tally {
  Moved staged_in;
  Moved drained;

  /// Adds the successful copies of a work item. A file that is copied in parts counts as a file
  /// with its last part.
  void count(const stage::WorkItem& work_item, const stage::WorkItem::Reply& reply);
};

/// Each member's JobStaging owns one. stage/copy/work_item.hpp describes the calls.
class CopyPool final : public stage::CopyPool {
 public:
  CopyPool(Clock& clock, fabric::Rpc& rpc, stage::Trees trees, const Assignment& assignment);

  [[nodiscard]] uint32_t size() const override { return rpc_.node_count(); }
  [[nodiscard]] size_t depth() const override {
    return std::max(kMinDepth, 2 * rpc_.lanes().cores());
  }
  Async<stage::WorkItem::Reply> assign(NodeId worker, const stage::WorkItem& work_item) override;
  Async<> before_replacing(std::vector<Location> paths) override;
  Async<> throttle(uint64_t bytes, bool ahead) override;
  Task<stage::StreamSlot> take_stream(stage::Purpose purpose) override {
    return streams_.take(purpose);
  }

  /// This member's limiter. Only the leader's counts streams and bytes.
  StagingLimiter& limiter() { return limiter_; }
  /// What this member has copied.
  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  Async<> serve_throttle(const Throttle& request);
  /// Does a work item that was assigned to this member. At most four run at once.
  Async<stage::WorkItem::Reply> carry_out(const stage::WorkItem& work_item);

  fabric::Rpc& rpc_;
  stage::Trees trees_;
  StagingLimiter limiter_;
  StreamSlots streams_;
  /// An epoch in which the buffer is known to have all of its files' bytes, with none left to read
  /// from a source. In that epoch before_replacing() need not ask the shards.
  Epoch complete_in_;
  bool is_cache_;
  Semaphore copy_permits_;
  Tally tally_;
};

}  // namespace cistern::worker

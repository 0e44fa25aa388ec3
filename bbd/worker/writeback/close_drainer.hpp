// The leader's side of when=closed. It drains the changes that the nodes report (see protocol.hpp),
// in the background and in the order that the job made them.
//
// The backlog is kept in memory only. After a failure or a restart, or with over 65,536 entries, it
// is discarded. A *review*, which catch_up() runs, then compares the buffer with the destinations,
// and drains what they lack. The write-back of type=cache is separate, and is in
// bbd/worker/cache/lazy/.
#pragma once

#include "bbd/worker/writeback/backlog.hpp"
#include "common/runtime/log.hpp"
#include "stage/reconcile/replay.hpp"

namespace cistern::writeback {

/// Each member's worker::JobStaging owns one if a directive has when=closed. Nodes report only to
/// the leader's, so the others stay idle.
class CloseDrainer {
 public:
  CloseDrainer(const stage::Context& staging, fabric::Rpc& rpc,
               std::span<const Staging> directives);

  /// Starts a review if the epoch has changed. Call it when the job runs, and again whenever a
  /// worker has been replaced.
  void follow();
  /// Returns when all that was closed has drained, in order, or with the first error. Call it when
  /// the job has ended.
  Async<> finish();
  /// Drains the backlog as finish() does, but starts no review. So whatever has failed or was
  /// missed stays undrained.
  Task<> stop();

 private:
  // The handlers of the requests in protocol.hpp.
  Status closing(const Closing& notification);
  Status closed(const Closed& notification);
  Async<> await_closes(const AwaitCloses& request);
  Async<> appeared(const Appeared& notification);
  Status missed(const Missed& notification);

  /// Adds to `event` what has appeared for one directive, with a snapshot of each file.
  Async<> describe(const Staging& directive, const Appeared& notification, Event& event);
  Async<> take_snapshots(std::vector<stage::Item>& items, Event& event);
  Task<> drop_snapshots(std::vector<metadata::SnapshotId> ids);
  /// Decides whether a review is needed, and starts or wakes work().
  void schedule_drain();
  Task<> work();
  Async<> drain(std::vector<Event> events);
  /// Discards the backlog and all snapshots, runs a review, and drains what that finds.
  Async<> catch_up();

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  std::span<const Staging> directives_;
  stage::Replayer replayer_;
  Backlog backlog_;
  /// The epoch of the last schedule_drain(). Changes may have been lost if the epoch has moved on.
  Epoch last_epoch_{1};
  /// True if the backlog may lack some changes.
  bool needs_review_ = false;
  bool ended_ = false;
  Signal changed_;
  Gate drain_task_;
  log::Recurring failed_;
};

}  // namespace cistern::writeback

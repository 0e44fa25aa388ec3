// The leader's side of when=closed: drains what the nodes tell it of, behind the job and in order.
//
// What it has been told is kept in memory only. After a failure, a restart or too long a backlog it
// forgets all that, and reviews what the destinations lack.
#pragma once

#include "bbd/worker/writeback/backlog.hpp"
#include "common/runtime/log.hpp"
#include "stage/reconcile/replay.hpp"

namespace cistern::writeback {

class CloseDrainer {
 public:
  CloseDrainer(const stage::Context& staging, fabric::Rpc& rpc,
               std::span<const Staging> directives);

  /// For when the job runs, and again whenever a worker has been replaced.
  void follow();
  /// For when the job has ended. Returns when all that was closed has drained, in order.
  Async<> finish();
  /// The same, but what is left stays so.
  Task<> stop();

 private:
  Status closing(const Closing& news);
  Status closed(const Closed& news);
  Async<> await_closes(const AwaitCloses& request);
  Async<> appeared(const Appeared& news);
  Status missed(const Missed& news);

  Async<> describe(const Staging& directive, const Appeared& news, Event& event);
  Async<> take_snapshots(std::vector<stage::Item>& items, Event& event);
  Task<> drop_snapshots(std::vector<metadata::SnapshotId> ids);
  void note_news();
  Task<> work();
  Async<> drain(std::vector<Event> events);
  Async<> catch_up();

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  std::span<const Staging> directives_;
  stage::Replayer replayer_;
  Backlog backlog_;
  /// The epoch in which it last knew of everything.
  Epoch followed_{1};
  bool behind_ = false;
  bool ended_ = false;
  Signal changed_;
  Gate worker_;
  log::Recurring failed_;
};

}  // namespace cistern::writeback

// Finds out which of a buffer's nodes are alive. What to do about a lost one is decided in
// lifecycle/failover.hpp.
//
// Each bbd keeps a long poll of 20 s open for each of its buffers, and that is its heartbeat. A
// node can be observed to be:
//
//   missing       Its bbd has not been heard from for 22 s.
//   silent        Its bbd has not been heard from for 60 s.
//   down          Slurm shows it down or switched off, which may mean that only slurmd has died.
//   unresponsive  Its bbd has not answered a liveness probe within 5 s.
//
// When one of a buffer's nodes is down, all of them are probed: their long polls are ended early,
// and a bbd that is alive asks again at once.
#pragma once

#include <set>

#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/state/buffer_table.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class FailureDetector {
 public:
  FailureDetector(Clock& clock, ThreadPool& pool, Scheduler& scheduler, BufferTable& buffers)
      : clock_(clock), pool_(pool), scheduler_(scheduler), buffers_(buffers) {}

  /// Notes that a node has joined a buffer.
  void on_join(Buffer& buffer, NodeId node);
  /// Notes any later request from a node about a buffer, which also answers a liveness probe.
  void on_heartbeat(Buffer& buffer, NodeId node);
  /// Notes that the coordinator itself is running. After a gap between two calls that is longer
  /// than a long poll, silence is counted afresh, since it was not the nodes' doing.
  void note_activity();

  /// Asks the scheduler which nodes are down, and probes the nodes of each buffer that has one and
  /// could go on without it. If the scheduler cannot be asked, no node counts as down.
  Task<> check_for_down_nodes();
  /// Calls check_for_down_nodes() at most every 3 s, and only while some buffer in use could go on
  /// without a node. Call it once a tick.
  Task<> poll();

  /// Returns the nodes that were down at the last check.
  [[nodiscard]] const std::set<std::string>& down_nodes() const { return down_; }
  /// Returns, for each of a buffer's nodes, whether it is silent.
  [[nodiscard]] std::vector<bool> silent_nodes(const Buffer& buffer) const;
  /// Fills in the observations about a buffer's nodes.
  void observe(const Buffer& buffer, Observations& observed) const;

 private:
  /// Returns how long ago `since` was, or how long the coordinator has listened if that is shorter.
  [[nodiscard]] Duration listened_since(Instant since) const;

  Clock& clock_;
  ThreadPool& pool_;
  Scheduler& scheduler_;
  BufferTable& buffers_;
  std::set<std::string> down_;
  Instant down_checked_;
  Instant last_active_;
  /// When the coordinator started, or last came back from a stall.
  Instant listening_since_;
};

}  // namespace cistern::coordinator

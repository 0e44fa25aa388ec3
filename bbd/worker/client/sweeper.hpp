// Garbage collection for a store: finds and releases the bytes that no file uses.
//
// A write is stored before it is part of its file, and a file drops bytes before they are released.
// A worker's death or a lost message in between leaks them. So each member *sweeps* its store after
// any worker has been replaced, or any call has been given up: it asks the shards which bytes are
// in use, and releases the rest. All members sweep at once, so messages for all of them go through
// the leader, which coalesces them.
#pragma once

#include "bbd/worker/client/cleaner.hpp"
#include "bbd/worker/client/stores.hpp"
#include "bbd/worker/metadata/mount_protocol.hpp"
#include "common/runtime/coalescer.hpp"

namespace cistern::client {

/// Tells a member to sweep. The leader sends it, and so does a member that has given up a call to
/// this one. The reply does not wait for the sweep.
struct SweepSoon {
  static constexpr std::string_view kName = "store.sweep_soon";
  using Reply = Done;
};

/// Asks the leader to send every member a SweepSoon. A member sends it after giving up a call.
struct SweepAll {
  static constexpr std::string_view kName = "store.sweep_all";
  using Reply = Done;
};

/// From a sweeping member to the leader, which sends every member a metadata::FinishWrites. The
/// reply means that all writes that members had begun have reached their shards, or failed.
struct AwaitWrites {
  static constexpr std::string_view kName = "store.await_writes";
  using Reply = Done;
};

/// Each member has one, in its ClientLayer.
class Sweeper {
 public:
  Sweeper(Clock& clock, fabric::Rpc& rpc, Stores& stores, Cleaner& cleaner);

  /// Schedules a sweep in 200 ms, or after the one under way. A sweep that fails is tried again.
  void sweep_soon() { rounds_.note_change(); }

 private:
  Async<> finish_writes(const metadata::FinishWrites& request);
  Status handle_sweep_soon(const SweepSoon& request);
  /// Has every member sweep, after a call was given up.
  Async<> request_sweeps();
  Async<> sweep_all(const SweepAll& /*request*/) { return sweep_broadcast_.run(); }
  Async<> await_writes(const AwaitWrites& /*request*/) { return barrier_.run(); }
  Async<> sweep();
  Async<> sweep_segment(SegmentId id, uint64_t length);

  fabric::Rpc& rpc_;
  Stores& stores_;
  Cleaner& cleaner_;
  /// The epoch in which the current sweep began.
  Epoch epoch_{};
  store::Rounds rounds_;
  store::Rounds sweep_requests_;
  /// The members to which a call was given up, and which have not had a SweepSoon from here since.
  std::set<NodeId> silent_;
  Coalescer<> sweep_broadcast_;
  Coalescer<> barrier_;
};

}  // namespace cistern::client

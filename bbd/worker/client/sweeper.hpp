// Releases the bytes that a store keeps for nobody.
//
// A write is stored before it is part of its file, and a file lets go of bytes before they are
// released. A death or a lost message in between leaves them behind, so each store looks for such
// bytes after any worker has been replaced, or any call has been given up. What concerns every
// member goes through the leader, since they all sweep at once.
#pragma once

#include "bbd/worker/client/cleaner.hpp"
#include "bbd/worker/client/stores.hpp"
#include "common/runtime/coalescer.hpp"

namespace cistern::client {

struct SweepSoon {
  static constexpr std::string_view kName = "store.sweep_soon";
  using Reply = Done;
};

/// To the leader, which sends every member a SweepSoon.
struct SpreadAlarm {
  static constexpr std::string_view kName = "store.spread_alarm";
  using Reply = Done;
};

/// To the leader, which sends every member a meta::FinishWrites.
struct AwaitWrites {
  static constexpr std::string_view kName = "store.await_writes";
  using Reply = Done;
};

class Sweeper {
 public:
  Sweeper(Clock& clock, fabric::Rpc& rpc, Stores& stores, Cleaner& cleaner);

  void sweep_soon() { rounds_.note_change(); }

 private:
  Async<> finish_writes(const metadata::FinishWrites& request);
  Status take_alarm(const SweepSoon& request);
  Async<> raise_alarm();
  Async<> spread_alarm(const SpreadAlarm& /*request*/) { return spreader_.run(); }
  Async<> await_writes(const AwaitWrites& /*request*/) { return barrier_.run(); }
  Async<> sweep();
  Async<> sweep_segment(SegmentId id, uint64_t length);

  fabric::Rpc& rpc_;
  Stores& stores_;
  Cleaner& cleaner_;
  /// In which the present round began.
  Epoch epoch_{};
  store::Rounds rounds_;
  store::Rounds alarms_;
  /// The members that have been given up on since the last alarm.
  std::set<NodeId> silent_;
  Coalescer<> spreader_;
  Coalescer<> barrier_;
};

}  // namespace cistern::client

// Lets any worker hold one of its buffer's streams to backing storage, which the leader counts.
//
// The worker asks the leader, which waits for a stream and then calls the worker back. The stream
// is taken for as long as that call lasts, so one whose worker dies is freed with the call.
#pragma once

#include <map>

#include "bbd/worker/fabric/rpc.hpp"
#include "bbd/worker/staging/limiter.hpp"

namespace cistern::worker {

/// To the leader. It answers once the stream has been given back.
struct TakeStream {
  static constexpr std::string_view kName = "stage.take_stream";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  NodeId worker{};
  uint64_t ticket = 0;
  stage::Purpose purpose{};
};

/// From the leader. The worker answers when it is done with the stream.
struct UseStream {
  static constexpr std::string_view kName = "stage.use_stream";
  using Reply = Done;
  uint64_t ticket = 0;
};

class StreamSlots {
 public:
  /// Only the leader's `limiter` is used.
  StreamSlots(Clock& clock, fabric::Rpc& rpc, StagingLimiter& limiter);

  /// It never fails: if the leader cannot be reached, the work goes on uncounted.
  Task<stage::StreamSlot> take(stage::Purpose purpose);

 private:
  struct Ticket {
    Signal changed;
    bool may_start = false;
  };

  Task<> ask_leader(TakeStream request, std::shared_ptr<Ticket> ticket);
  Async<> lend(const TakeStream& request);
  Async<> use(const UseStream& request);

  Clock& clock_;
  fabric::Rpc& rpc_;
  StagingLimiter& limiter_;
  /// For the streams that this worker holds or waits for.
  std::map<uint64_t, std::shared_ptr<Ticket>> tickets_;
  /// It starts from the time, since the leader may still call for an earlier process's tickets.
  uint64_t last_ticket_;
  /// Nobody here waits for the leader until it has been heard from again.
  bool leader_is_silent_ = false;
  /// At the leader: how often each worker has not answered. That voids what it was waiting for.
  std::map<NodeId, uint32_t> silences_;
};

}  // namespace cistern::worker

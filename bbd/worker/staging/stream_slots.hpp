// Lets any member take one of its buffer's *streams*, which are the concurrent transfers to backing
// storage that the site allows. The leader counts them.
//
// The member sends TakeStream to the leader, which waits for a free stream and then calls the
// member back with UseStream. The stream is taken for as long as that second call lasts. So if the
// member dies, the call fails and the stream is freed.
#pragma once

#include <map>

#include "bbd/worker/fabric/rpc.hpp"
#include "bbd/worker/staging/limiter.hpp"

namespace cistern::worker {

/// From a member to the leader. The reply comes once the stream has been released.
struct TakeStream {
  static constexpr std::string_view kName = "stage.take_stream";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  /// The sender.
  NodeId worker{};
  /// The sender's number for this request, which UseStream repeats.
  uint64_t ticket = 0;
  stage::Purpose purpose{};
};

/// From the leader to a member: the stream that it asked for is now its own. The member replies
/// when it has finished with the stream.
struct UseStream {
  static constexpr std::string_view kName = "stage.use_stream";
  using Reply = Done;
  uint64_t ticket = 0;
};

/// Each member's CopyPool owns one.
class StreamSlots {
 public:
  /// `limiter` says whether streams are limited at all. Only the leader's counts them.
  StreamSlots(Clock& clock, fabric::Rpc& rpc, StagingLimiter& limiter);

  /// Waits for a free stream, which is taken for as long as the result lives. Never fails: if the
  /// leader cannot be reached, the transfer goes ahead uncounted.
  Task<stage::StreamSlot> take(stage::Purpose purpose);

 private:
  /// One call of take(), from its start until its stream is released.
  struct Ticket {
    Signal changed;
    bool may_start = false;
  };

  Task<> ask_leader(TakeStream request, std::shared_ptr<Ticket> ticket);
  /// The leader's handler of TakeStream.
  Async<> serve_take_stream(const TakeStream& request);
  /// The requester's handler of UseStream.
  Async<> serve_use_stream(const UseStream& request);

  Clock& clock_;
  fabric::Rpc& rpc_;
  StagingLimiter& limiter_;
  /// The streams that this member has or is waiting for, by ticket number.
  std::map<uint64_t, std::shared_ptr<Ticket>> tickets_;
  /// The last ticket number issued. The numbers start from the wall-clock time, since the leader
  /// may still call back with an earlier process's.
  uint64_t last_ticket_;
  /// True from a failed call to the leader until it is next heard from. Meanwhile take() does not
  /// wait.
  bool leader_is_silent_ = false;
  /// On the leader, how many UseStream calls to each member have failed. A failure cancels that
  /// member's queued requests, so that each does not tie up a stream for another timeout.
  std::map<NodeId, uint32_t> failed_callbacks_;
};

}  // namespace cistern::worker

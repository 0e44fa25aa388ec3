// The worker's side of a channel that a process writes to (common/intercept/channel.h). It stores
// what the process has committed, in order and a chunk at a time, straight from the ring.
//
// The process may change the memory at any time. So its counts and records are copied and checked
// before they are used, and a grant whose numbers make no sense is revoked.
#pragma once

#include <deque>
#include <set>

#include "common/async/sync.hpp"
#include "common/base/bytes.hpp"
#include "common/base/range.hpp"
#include "common/intercept/channel.h"

namespace cistern::fuse {

/// A grant for writing owns one. Revoke it and await finish() before destroying it.
class WriteRing {
 public:
  /// Stores `bytes`, which belong at each of the file's `ranges` in turn. Returns false if the
  /// process must write no more, though what it has committed is still passed on.
  using Sink = std::function<Task<bool>(std::span<const Range> ranges, const SharedBytes& bytes)>;
  /// Runs an action on the event loop. It is called from any thread.
  using Dispatch = std::function<void(std::function<void()>)>;

  /// Lets the process start to write.
  WriteRing(Clock& clock, Dispatch dispatch, ChannelMemory& memory, Sink sink);

  /// Starts to store the chunks that are full. Waits until the process has room, and sets the
  /// limits in `reply`. ESTALE once the grant is revoked.
  Async<> advance(ChannelRequest& reply);
  /// Waits until the sink has had all that is committed now.
  Task<> drain();
  /// From now on the process can commit nothing.
  void revoke();
  /// Waits until no device uses the ring. Call it after revoke() and drain().
  Task<> finish();

  [[nodiscard]] bool is_revoked() const { return revoked_; }
  /// How many bytes the process has been seen to commit.
  [[nodiscard]] uint64_t committed() const { return committed_; }

 private:
  /// Takes the counts in `state`, and the records that they add.
  void accept(uint64_t state);
  void store_until(uint64_t position);
  Task<> store();
  /// Returns where in the file the next bytes belong, up to `end`, and drops the records used up.
  std::vector<Range> take_ranges(uint64_t end);
  [[nodiscard]] uint64_t byte_limit() const;
  [[nodiscard]] uint64_t record_limit() const {
    return records_seen_ - records_.size() + kChannelRecords;
  }

  Dispatch dispatch_;
  ChannelMemory& memory_;
  Sink sink_;
  bool revoked_ = false;
  /// The records from the one that covers `stored_` on.
  std::deque<ChannelRecord> records_;
  uint64_t records_seen_ = 0;
  /// Positions: how far the bytes are committed, are to be stored, and have been stored.
  uint64_t committed_ = 0;
  uint64_t wanted_ = 0;
  uint64_t stored_ = 0;
  bool storing_ = false;
  /// The start of each run of bytes that has gone to the sink, and that a device may still read.
  std::set<uint64_t> in_use_;
  Signal changed_;
};

}  // namespace cistern::fuse

// The channels through which one mount serves processes that have the interception library, and
// their grants. common/intercept/channel.h has the protocol, and defines those terms.
//
// This class attaches the memory, moves the data and ends the grants that fall idle. The mount
// decides what may be granted, and revokes a grant before anything else touches its file.
#pragma once

#include <fuse_lowlevel.h>

#include <map>

#include "bbd/worker/fuse/read_ahead.hpp"
#include "bbd/worker/fuse/write_ring.hpp"
#include "bbd/worker/report/meter.hpp"
#include "common/runtime/loop.hpp"

namespace cistern::fuse {

/// The file on whose descriptor a request was made.
struct OpenFile {
  InodeId inode{};
  uint64_t handle = 0;

  bool operator==(const OpenFile&) const = default;
};

/// What Channels needs of a mount. A failure is a refusal, and sends the process to the kernel.
class ChannelFiles {
 public:
  /// A file that does not change.
  struct Readable {
    /// The positions of its bytes, as read() takes them.
    Range bytes;
    /// Differs once it has changed.
    int64_t version = 0;
    /// Until then, the mount revokes the file's grants before it changes.
    Instant until = Instant::max();
  };

  virtual ~ChannelFiles() = default;

  /// Readies a file for a new grant of either kind.
  virtual Async<> prepare(OpenFile /*file*/, bool /*writes*/) { co_return kDone; }
  /// Is called for a new grant, and again whenever its reader asks for more.
  virtual Async<Readable> allow_reading(InodeId inode) = 0;
  /// Does what a ReadAhead::Reader does.
  virtual Async<> read(InodeId inode, uint64_t position, ByteSpan into, report::Source* source) = 0;
  virtual Result<WriteRing::Sink> allow_writing(OpenFile /*file*/) { return fail(EROFS); }
  /// Is called five times a second for a file that is being written, after a drain.
  virtual Task<> flush(InodeId /*inode*/) { co_return; }
  /// Serves kChannelYield.
  virtual Task<> yield(OpenFile /*file*/) { co_return; }
};

/// Each mount has one.
class Channels {
 public:
  /// `meter` may be null.
  Channels(Loop& loop, ChannelFiles& files, report::Meter* meter, bool is_dataset)
      : loop_(loop), files_(files), meter_(meter), is_dataset_(is_dataset) {}

  /// Serves any ioctl, and replies to it. `argument` is what came with it.
  Task<> serve(fuse_req_t ioctl, OpenFile file, unsigned command, Bytes argument);

  /// Ends the grants on a file, or those of one of its handles, and waits until what was written
  /// under them is part of the file. A grant that is still being made is refused.
  Task<> revoke(InodeId inode, std::optional<uint64_t> handle = {});
  Task<> revoke_all();
  /// Waits until what has been written so far is part of the file, and leaves the grants.
  Task<> drain(InodeId inode);
  Task<> drain_all();

  [[nodiscard]] bool has_grant(InodeId inode) const { return grants_.contains(inode); }
  [[nodiscard]] bool has_writer(InodeId inode) const { return writer_of(inode) != nullptr; }

 private:
  struct Channel;
  struct Grant;
  using GrantPtr = std::shared_ptr<Grant>;

  Async<> serve(OpenFile file, ChannelRequest& request);
  Result<Channel*> attach(const ChannelRequest& request);
  Async<> begin(Channel& channel, OpenFile file, bool writes);
  Async<> activate(Grant& grant);
  Async<> advance_reader(Grant& grant, ChannelRequest& request);
  /// Revokes and drains a grant. It may be called again.
  Task<> end(GrantPtr grant);
  /// Ends a channel's grant, and waits until nothing uses its ring.
  Task<> clear(Channel& channel);
  /// Runs while there are channels: drains and renews the busy, and ends and detaches the idle.
  Task<> tend();
  Task<> tend_channel(Channel& channel);
  /// Passes on to the meter what a grant has done since the last call. True if it has done
  /// anything.
  bool count(Grant& grant);
  [[nodiscard]] GrantPtr writer_of(InodeId inode) const;

  Loop& loop_;
  ChannelFiles& files_;
  report::Meter* meter_;
  bool is_dataset_;
  /// By the ids of their segments.
  std::map<int, std::shared_ptr<Channel>> channels_;
  /// The grants that are being made, are in force, or have yet to be drained.
  std::multimap<InodeId, GrantPtr> grants_;
  /// The calls of revoke_all() under way. They would never end if new grants were made meanwhile.
  int revoking_all_ = 0;
  bool tending_ = false;
};

}  // namespace cistern::fuse

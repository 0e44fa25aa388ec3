// Decides which of a writable mount's files get grants (channels.hpp), so that the promises of
// docs/semantics.md hold with interception too.
//
// A process may write through a channel while the descriptor that it opened is the file's only one
// on this node, this node has the write lease, and the store has set the ring's size aside. It may
// read through one while this node has a lease, and no other descriptor here can write.
//
// So whatever else could see or change the file has to come by the worker first. Another node's
// request recalls the lease. The kernel is allowed no cached attributes or pages, so its own calls
// arrive as requests, whose handlers drain or revoke the grant before they act.
#pragma once

#include "bbd/worker/fuse/channels.hpp"
#include "bbd/worker/fuse/kernel_cache_timeouts.hpp"
#include "bbd/worker/fuse/pages.hpp"
#include "bbd/worker/writeback/change_notifier.hpp"

namespace cistern::fuse {

/// Each writable mount has one, in its Mounted.
class Interception final : private ChannelFiles, public client::LeaseUser {
 public:
  /// The other parts of the mount. The two pointers may be null.
  struct Setup {
    Loop& loop;
    client::MetadataClient& client;
    client::Names& names;
    client::Contents& contents;
    KernelCacheTimeouts& timeouts;
    Pages& pages;
    writeback::ChangeNotifier* change_notifier;
    report::Meter* meter;
  };

  explicit Interception(const Setup& setup)
      : setup_(setup), channels_(setup.loop, *this, setup.meter, false) {}

  Channels& channels() { return channels_; }

  /// Call it first for each open, with the flags of open(2). It revokes the grants in its way.
  Task<> open(OpenFile file, int flags, pid_t thread);
  /// Call it before each ioctl is served.
  void note_asker(OpenFile file, pid_t thread);
  Task<> close(OpenFile file);
  /// Call it before a read from the kernel, which may be filling a mapping.
  Task<> before_read(InodeId inode);
  /// Returns the error of an intercepted write that returned and then could not be stored. Each is
  /// reported once.
  Status take_error(OpenFile file);

  Task<> give_up(std::optional<InodeId> inode) override;

 private:
  struct Handle {
    int access = 0;
    /// The thread that opened the file.
    pid_t opener = 0;
    /// Another process has the descriptor too. An intercepted write moves their common offset
    /// before its bytes are there, so one that was killed would leave the other a gap.
    bool is_inherited = false;
    /// The kernel may be using the file's pages without asking.
    bool has_yielded = false;
    Status error = kDone;
  };
  using Reservation = std::shared_ptr<store::Quota::Reservation>;

  Async<> prepare(OpenFile file, bool writes) override;
  Async<Readable> allow_reading(InodeId inode) override;
  Async<> read(InodeId inode, uint64_t position, ByteSpan into, report::Source* source) override;
  Result<WriteRing::Sink> allow_writing(OpenFile file) override;
  Task<> flush(InodeId inode) override;
  Task<> yield(OpenFile file) override;

  Task<bool> store(OpenFile file, Reservation reservation, std::span<const Range> ranges,
                   const SharedBytes& bytes);
  Handle* find(OpenFile file);
  [[nodiscard]] bool has_writable_handle(InodeId inode) const;

  Setup setup_;
  /// The open handles of each file.
  std::unordered_map<InodeId, std::map<uint64_t, Handle>> handles_;
  Channels channels_;
};

}  // namespace cistern::fuse

// Tracks the files that programs on this node write, for a job that drains or writes back any.
//
// It tells a file's shard when a writer begins and how it ends, so that a killed writer's file is
// known to be unfinished. With when=closed, it also reports each close, link and rename to the
// leader (see protocol.hpp). Only open() can fail. If a change cannot be reported, the leader is
// later sent Missed, and finds the change by comparing the buffer with the destinations.
#pragma once

#include <unordered_map>

#include "bbd/worker/client/names.hpp"
#include "bbd/worker/writeback/protocol.hpp"
#include "common/plan/plan.hpp"

namespace cistern::writeback {

/// Why a descriptor is closed.
enum class Closer : uint8_t {
  /// The program called close(2), or it made an exec or exited.
  kProgram,
  /// The process was killed by a signal, or its writes could not be flushed.
  kKilled,
  /// A forked helper process got SIGTERM, as those of a process pool do. It may only have inherited
  /// the descriptor.
  kHelperTerminated,
};

/// The FUSE operations of a writable mount call it. worker::JobStaging owns the one for the job's
/// buffer, and each PersistentClient owns one for its persistent buffer.
class ChangeNotifier {
 public:
  ChangeNotifier(Clock& clock, client::MetadataClient& client, client::Names& names,
                 std::span<const Staging> directives);

  /// Remembers the dentry by which the kernel has looked an inode up, since an inode does not know
  /// its own name.
  void note_lookup(const client::Dentry& dentry, InodeId inode);
  /// Subtracts lookups that the kernel has forgotten. The dentry is dropped with the last of them.
  void forget(InodeId inode, uint64_t lookups);

  /// Starts to follow a handle that can write, and tells the file's shard. `created` says that the
  /// handle comes from a metadata::Create with `unfinished` set, so that the shard knows already.
  Async<> open(uint64_t handle, InodeId inode, bool created);
  [[nodiscard]] bool follows(uint64_t handle) const { return handles_.contains(handle); }
  /// Records the result of a write of `length` bytes. A failed write leaves the file unfinished, as
  /// a kill does. So does a short write, if it is the last.
  void note_write(uint64_t handle, const Result<size_t>& written, size_t length);
  /// Call it each time a descriptor is closed. Requires follows(handle).
  Task<> flush(uint64_t handle, Closer closer);
  /// Tells the shard how the writer ended, and gives the leader any snapshot to drain. Call it when
  /// the kernel releases the handle. Requires follows(handle).
  Task<> release(uint64_t handle);

  /// Releases the handles that have been written to and then flushed. Call it at the job's end,
  /// after which the kernel may never release them.
  Task<> release_closed();

  /// Call it after a link has been made to the inode, or its attributes have been set.
  Task<> note_change(InodeId inode);
  /// Waits until the leader has the closes at or under `from`, so that they precede the rename.
  Task<> before_rename(const client::Dentry& from);
  /// Reports a rename that has succeeded.
  Task<> after_rename(const client::Dentry& from, const client::Dentry& to, client::IfTaken taken);

 private:
  struct Handle {
    InodeId inode{};
    /// The number by which the shard knows the handle.
    uint64_t id = 0;
    /// A write has failed.
    bool failed = false;
    /// The last write was short, or a process has since been killed with the handle open.
    bool killed = false;
    /// The last descriptor was closed with Closer::kHelperTerminated.
    bool helper_terminated = false;
    bool written = false;
    /// A descriptor has been closed since the last write.
    bool flushed = false;
    /// Closing has been sent, so the leader expects a Closed.
    bool has_reservation = false;
    bool releasing = false;
  };

  /// Where an inode was last seen, which may be out of date, and the kernel's count of its lookups.
  struct Hint {
    client::Dentry dentry;
    uint64_t lookups = 0;
  };

  /// Returns the inode's path. It is empty if the inode is not under $BB_JOB or has no name any
  /// more, and always if no directive has when=closed.
  Task<Location> path_of(InodeId inode);
  Task<Location> path_of(const client::Dentry& dentry);
  Async<client::Dentry> find_dentry(InodeId inode);
  Task<> notify_appeared(const client::Dentry& from, const client::Dentry& to);
  /// True if `path` is at, under or above the source of a directive with when=closed.
  [[nodiscard]] bool is_watched(const Location& path) const;
  template <class Notification>
  Task<> notify_leader(const Notification& notification);
  /// Tells a shard that has restarted which of its files are open for writing here.
  Task<> reclaim_handles(NodeId shard);

  client::MetadataClient& client_;
  client::Names& names_;
  std::span<const Staging> directives_;
  /// True if some directive has when=closed.
  bool notifies_leader_;
  std::unordered_map<InodeId, Hint> hints_;
  std::map<uint64_t, Handle> handles_;
  Signal released_;
  /// True if a change could not be reported, and the leader has yet to be sent Missed.
  bool missed_ = false;
};

}  // namespace cistern::writeback

// Follows the files that programs on this node write, for a job that drains any.
//
// A file's shard is told when a writer begins and how it ends, so that a killed writer's file is
// known to be unfinished. With when=closed, the leader is also told of each close, link and rename.
// Only `open` can fail. If the leader cannot be told of something, it is later told to look for
// itself.
#pragma once

#include <unordered_map>

#include "bbd/worker/client/names.hpp"
#include "bbd/worker/writeback/protocol.hpp"
#include "common/plan/plan.hpp"

namespace cistern::writeback {

/// Why a descriptor is closed.
enum class Closer : uint8_t {
  kProgram,  // By close(2), an exec or an exit.
  kKilled,
  kDismissed,  // A forked helper is terminated, as a pool's are. It may just have inherited the
               // file.
};

class ChangeNotifier {
 public:
  ChangeNotifier(Clock& clock, client::MetadataClient& client, client::Names& names,
                 std::span<const Staging> directives);

  // An inode does not know its name, so this follows the kernel's count of lookups.
  void note_lookup(const client::Dentry& place, InodeId inode);
  void forget(InodeId inode, uint64_t lookups);

  /// For a handle that can write. `made` is for one from a Create that said `unfinished`.
  Async<> open(uint64_t handle, InodeId inode, bool made);
  [[nodiscard]] bool follows(uint64_t handle) const { return handles_.contains(handle); }
  /// One that has failed leaves the file as unfinished as a kill does. So does a short one, if
  /// it is the last.
  void note_write(uint64_t handle, const Result<size_t>& written, size_t length);
  /// For each descriptor of one that it follows.
  Task<> flush(uint64_t handle, Closer closer);
  Task<> release(uint64_t handle);

  /// For the job's end, after which the kernel may never say that a handle is released.
  Task<> release_closed();

  /// After a link has been made to it, or its attributes set.
  Task<> note_change(InodeId inode);
  Task<> before_rename(const client::Dentry& from);
  Task<> after_rename(const client::Dentry& from, const client::Dentry& to, client::IfTaken taken);

 private:
  struct Handle {
    InodeId inode{};
    /// What the shard knows it by.
    uint64_t id = 0;
    bool failed = false;
    /// A process has been killed with it open, and none has written since.
    bool killed = false;
    /// The last descriptor to be closed was a dismissed helper's.
    bool dismissed = false;
    bool written = false;
    /// A descriptor has been closed since the last write.
    bool flushed = false;
    bool has_place = false;
    bool releasing = false;
  };

  struct Hint {
    client::Dentry place;
    uint64_t lookups = 0;
  };

  /// Empty for what is not under $BB_JOB or has no name any more, and without when=closed.
  Task<Location> path_of(InodeId inode);
  Task<Location> path_of(const client::Dentry& place);
  Async<client::Dentry> find_place(InodeId inode);
  Task<> note_arrival(const client::Dentry& from, const client::Dentry& to);
  [[nodiscard]] bool concerns(const Location& path) const;
  template <class News>
  Task<> tell(const News& news);
  Task<> tell_shard_again(NodeId shard);

  client::MetadataClient& client_;
  client::Names& names_;
  std::span<const Staging> directives_;
  /// Some directive has when=closed.
  bool tells_leader_;
  std::unordered_map<InodeId, Hint> hints_;
  std::map<uint64_t, Handle> handles_;
  Signal released_;
  bool missed_ = false;
};

}  // namespace cistern::writeback

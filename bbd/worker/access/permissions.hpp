// Works out what a user may do with a persistent buffer's files, from their modes and those of
// their directories.
//
// Inode numbers can be guessed, so a user has rights to an inode only if it is *reachable*: the
// user owns it, or may search all the directories on some path to it. While a job is attached, no
// other job changes the buffer. So what is learned of the paths stays true until the set of jobs
// changes.
#pragma once

#include <set>
#include <unordered_map>

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::access {

/// One user's rights to one inode.
struct Rights {
  /// The inode's mode, or 0 if there is no such inode.
  uint32_t mode = 0;
  bool owns = false;
  bool reachable = false;
  /// A mask of R_OK, W_OK and X_OK. It is 0 unless the inode is reachable.
  uint32_t granted = 0;

  /// True if the inode is reachable, and all of `wanted` is granted.
  [[nodiscard]] bool include(uint32_t wanted) const {
    return reachable && (granted & wanted) == wanted;
  }
};

/// From a member to the shard of all these inodes. The reply has the user's rights to each, in
/// order.
struct GetRights {
  static constexpr std::string_view kName = "access.get_rights";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<Rights>;
  Credentials user;
  std::vector<InodeId> inodes;
};

/// From an inode's shard to every shard. The reply is true if one of the receiver's directories has
/// a name for the inode, and the user can reach and search that directory.
struct FindPath {
  static constexpr std::string_view kName = "access.find_path";
  static constexpr bool kRepeatable = true;
  using Reply = bool;
  Credentials user;
  InodeId inode{};
  /// How many directories have been climbed so far.
  uint32_t height = 0;
};

/// Each Authoriser owns one. It serves the two requests above for the member's own shard.
class Permissions {
 public:
  Permissions(fabric::Rpc& rpc, const metadata::Shard& shard);

  /// Drops what is cached about paths. Call it when a job attaches or detaches.
  void forget();
  /// Returns the user's rights to an inode on any shard. ENOENT if there is no such inode.
  Async<Rights> rights_to(const Credentials& user, InodeId inode);

 private:
  Async<std::vector<Rights>> get_rights(const GetRights& request);
  Async<bool> find_path(const FindPath& request);
  /// Returns the user's rights to an inode of this shard. `height` is as in FindPath.
  Async<Rights> rights_here(const Credentials& user, InodeId inode, uint32_t height);
  Async<bool> is_reachable(const Credentials& user, InodeId inode, uint32_t height);
  std::vector<InodeId> directories_naming(InodeId inode);

  fabric::Rpc& rpc_;
  const metadata::Shard& shard_;
  /// For each inode that has a name on this shard, the directories with such a name. It is built on
  /// first use.
  std::unordered_multimap<InodeId, InodeId> directories_;
  /// The inodes that have been found reachable, each with the user's uid.
  std::set<std::pair<uint32_t, InodeId>> reached_;
};

}  // namespace cistern::access

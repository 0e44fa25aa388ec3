// Tells what a user may do with a persistent buffer's files, by their modes and their directories'.
//
// Inode numbers can be guessed, so a file counts only if a path that the user may search leads to
// it. While a job is attached, no other job changes the buffer. So what is learned of the paths
// holds until the set of jobs changes.
#pragma once

#include <set>
#include <unordered_map>

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::access {

struct Rights {
  /// The inode's. 0 if there is no such inode.
  uint32_t mode = 0;
  bool owns = false;
  bool reachable = false;
  /// R_OK, W_OK and X_OK. None unless it is reachable.
  uint32_t granted = 0;

  [[nodiscard]] bool include(uint32_t wanted) const {
    return reachable && (granted & wanted) == wanted;
  }
};

/// To the shard of all these inodes.
struct GetRights {
  static constexpr std::string_view kName = "access.get_rights";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<Rights>;
  Credentials user;
  std::vector<InodeId> inodes;
};

/// Whether one of this shard's directories names the inode, and the user may search that one.
struct FindPath {
  static constexpr std::string_view kName = "access.find_path";
  static constexpr bool kRepeatable = true;
  using Reply = bool;
  Credentials user;
  InodeId inode{};
  /// How many directories have been climbed so far.
  uint32_t height = 0;
};

class Permissions {
 public:
  Permissions(fabric::Rpc& rpc, const metadata::Shard& shard);

  /// For when a job comes or goes.
  void forget();
  /// Of an inode on any shard. ENOENT if there is none.
  Async<Rights> rights_to(const Credentials& user, InodeId inode);

 private:
  Async<std::vector<Rights>> get_rights(const GetRights& request);
  Async<bool> find_path(const FindPath& request);
  Async<Rights> rights_here(const Credentials& user, InodeId inode, uint32_t height);
  Async<bool> is_reachable(const Credentials& user, InodeId inode, uint32_t height);
  std::vector<InodeId> directories_naming(InodeId inode);

  fabric::Rpc& rpc_;
  const metadata::Shard& shard_;
  /// For each inode that has a name on this shard, its directories. It is built at first need.
  std::unordered_multimap<InodeId, InodeId> directories_;
  /// By uid.
  std::set<std::pair<uint32_t, InodeId>> reached_;
};

}  // namespace cistern::access

// The client's namespace operations: lookup, readdir, create, link, unlink, rename and attributes.
//
// Each is made from requests to the shards, and fails with the errno that POSIX gives. What a lease
// covers is answered from the inode cache. Every change is made at a shard, which first recalls all
// leases on what it touches, including this client's.
#pragma once

#include "bbd/worker/client/metadata_client.hpp"

namespace cistern::client {

/// A name in a directory.
struct Dentry {
  InodeId directory{};
  std::string name;

  auto operator<=>(const Dentry&) const = default;
};

/// The kind of inode that a removal accepts, as for unlink(2), rmdir(2) and remove(3).
enum class Removing : uint8_t { kFile, kDirectory, kEither };
/// What a rename does if the new name exists.
enum class IfTaken : uint8_t { kReplace, kFail, kExchange };

/// Each View has one.
class Names {
 public:
  /// `protection` is what the job has chosen for its files.
  Names(MetadataClient& client, Protection protection) : client_(client), protection_(protection) {}

  Async<metadata::Attributes> lookup(const Dentry& dentry);
  Async<metadata::Attributes> get_attributes(InodeId inode);
  Async<std::vector<metadata::NamedEntry>> list(InodeId directory);
  /// Returns the next page of a directory's entries, always from its shard.
  Async<metadata::Leased<metadata::Page>> list_page(const metadata::List& request) {
    return client_.ask(request);
  }
  Async<std::string> read_link(InodeId inode);
  Async<std::vector<metadata::Xattr>> get_xattrs(InodeId inode);
  /// Returns the number of inodes and its limit, which the leader sums over all shards.
  Async<metadata::InodeCount> count_inodes();

  /// True if `attributes` are current and under a lease, which will be recalled before they change.
  /// Only then may the kernel cache them.
  [[nodiscard]] bool is_leased(const metadata::Attributes& attributes) const;
  /// True if `dentry` names `inode`, under a lease on its directory.
  [[nodiscard]] bool is_leased(const Dentry& dentry, InodeId inode) const;

  Async<metadata::Attributes> set_attributes(const metadata::SetAttributes& request) {
    if (request.size) client_.files.note_change(request.inode);
    return client_.ask(request);
  }
  Async<> set_drain_tag(const metadata::SetDrainTag& request) { return client_.ask(request); }
  Async<> set_xattr(const metadata::SetXattr& request) { return client_.ask(request); }
  /// Makes anything but a directory. With `request.open`, the file is also open in OpenFiles, and
  /// the caller must close it.
  Async<metadata::Attributes> create(metadata::Create request);
  /// Makes a directory on the shard of this worker's home member (fabric::Rpc::home), wherever its
  /// parent is. By default it has its parent's protection.
  Async<metadata::Attributes> make_directory(const Dentry& dentry, uint32_t permissions,
                                             Owner owner = {},
                                             std::optional<Protection> protection = {},
                                             std::optional<uint16_t> umask = {});
  /// Makes a hard link. EXDEV if the inode is unprotected and the directory is protected.
  Async<metadata::Attributes> link(InodeId inode, const Dentry& dentry);
  /// Removes a name. Returns its inode's attributes from before the removal.
  Async<metadata::Attributes> remove(const Dentry& dentry, Removing what);
  /// EXDEV as for link(). `kernel_keeps_name` says that this node's kernel has the old name cached,
  /// and so will have the new one. The shard then knows to recall it: see metadata::SwapEntry.
  Async<> rename(const Dentry& from, const Dentry& to, IfTaken taken,
                 bool kernel_keeps_name = false);

 private:
  struct Rename;

  /// Looks up a name. The result has no attributes unless they are known to be current.
  Async<metadata::Found> find(const Dentry& dentry);

  /// Runs the steps as one transaction. EAGAIN if one of them did not find the state
  /// that it expected.
  Async<> run(const metadata::Steps& steps);
  /// Runs the steps that `plan` returns, and plans again if the state changed in between. EBUSY
  /// after 1000 attempts.
  template <class Plan>
  Async<> transact(Plan plan);

  [[nodiscard]] Status check_protection(InodeId inode, InodeId new_parent) const;
  // Each plan_ function reads the current state, and gives the steps of one operation.
  Async<metadata::Steps> plan_link(InodeId inode, const Dentry& dentry);
  Async<metadata::Steps> plan_remove(const Dentry& dentry, Removing what,
                                     metadata::Attributes& removed);
  Async<metadata::Steps> plan_rename(Rename& rename);
  Async<> make_replacement_durable(const metadata::Attributes& moved,
                                   const metadata::Attributes& replaced);
  Async<> plan_move_into(Rename& rename, const metadata::Attributes& moved, InodeId new_parent,
                         metadata::Steps& steps);

  MetadataClient& client_;
  Protection protection_;
};

}  // namespace cistern::client

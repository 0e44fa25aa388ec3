// The buffer's namespace, as one client uses it: POSIX operations made from requests to shards.
//
// What a lease covers is answered from the cache. Every change is made at a shard, which first
// recalls all leases on what it touches, this client's too.
#pragma once

#include "bbd/worker/client/metadata_client.hpp"

namespace cistern::client {

/// A name in a directory.
struct Dentry {
  InodeId directory{};
  std::string name;

  auto operator<=>(const Dentry&) const = default;
};

enum class Removing : uint8_t { kFile, kDirectory, kEither };
enum class IfTaken : uint8_t { kReplace, kFail, kExchange };

class Names {
 public:
  /// `protection` is that of the job's files.
  Names(MetadataClient& client, Protection protection) : client_(client), protection_(protection) {}

  Async<metadata::Attributes> lookup(const Dentry& place);
  Async<metadata::Attributes> get_attributes(InodeId inode);
  Async<std::vector<metadata::NamedEntry>> list(InodeId directory);
  /// The entries after a name, never from the cache.
  Async<metadata::Leased<metadata::Page>> list_page(const metadata::List& request) {
    return client_.ask(request);
  }
  Async<std::string> read_link(InodeId inode);
  Async<std::vector<metadata::Xattr>> get_xattrs(InodeId inode);
  /// Summed over all shards.
  Async<metadata::InodeCount> count_inodes();

  /// Whether these are the present ones, and will be recalled before they change.
  [[nodiscard]] bool is_leased(const metadata::Attributes& attributes) const;
  [[nodiscard]] bool is_leased(const Dentry& place, InodeId inode) const;

  Async<metadata::Attributes> set_attributes(const metadata::SetAttributes& request) {
    if (request.size) client_.files.note_change(request.inode);
    return client_.ask(request);
  }
  Async<> set_drain_tag(const metadata::SetDrainTag& request) { return client_.ask(request); }
  Async<> set_xattr(const metadata::SetXattr& request) { return client_.ask(request); }
  Async<metadata::Attributes> create(metadata::Create request);
  /// The directory is born on the shard of this worker's home. By default it has its parent's
  /// protection.
  Async<metadata::Attributes> make_directory(const Dentry& place, uint32_t permissions,
                                             Owner owner = {},
                                             std::optional<Protection> protection = {},
                                             std::optional<uint16_t> umask = {});
  Async<metadata::Attributes> link(InodeId inode, const Dentry& place);
  /// Returns what was removed, as it was before.
  Async<metadata::Attributes> remove(const Dentry& place, Removing what);
  /// See meta::SwapEntry for `kept`.
  Async<> rename(const Dentry& from, const Dentry& to, IfTaken taken, bool kept = false);

 private:
  struct Rename;

  Async<metadata::Found> find(const Dentry& place);

  /// All the steps happen or none does. EAGAIN if one of them did not find what it expected.
  Async<> run(const metadata::Steps& steps);
  /// Runs what `plan` makes of the present state, and plans afresh if that changed meanwhile.
  template <class Plan>
  Async<> transact(Plan plan);

  [[nodiscard]] Status check_protection(InodeId inode, InodeId new_parent) const;
  Async<metadata::Steps> plan_link(InodeId inode, const Dentry& place);
  Async<metadata::Steps> plan_remove(const Dentry& place, Removing what,
                                     metadata::Attributes& removed);
  Async<metadata::Steps> plan_rename(Rename& rename);
  Async<> make_replacement_durable(const metadata::Attributes& moved,
                                   const metadata::Attributes& replaced);
  Async<> plan_arrival(Rename& rename, const metadata::Attributes& moved, InodeId new_parent,
                       metadata::Steps& steps);

  MetadataClient& client_;
  Protection protection_;
};

}  // namespace cistern::client

// The buffer's namespace, as one client uses it: POSIX operations made from requests to shards.
//
// What a lease covers is answered from the cache. Every change is made at a shard, which first
// recalls all leases on what it touches, this client's too.
#pragma once

#include "bbd/fs/client.hpp"

namespace cistern::fs {

/// A name in a directory.
struct Place {
  InodeId directory{};
  std::string name;

  auto operator<=>(const Place&) const = default;
};

enum class Removing : uint8_t { kFile, kDirectory, kEither };
enum class IfTaken : uint8_t { kReplace, kFail, kExchange };

class Names {
 public:
  /// `protection` is that of the job's files.
  Names(Client& client, Protection protection) : client_(client), protection_(protection) {}

  Async<meta::Attributes> lookup(const Place& place);
  Async<meta::Attributes> get_attributes(InodeId inode);
  Async<std::vector<meta::NamedEntry>> list(InodeId directory);
  /// The entries after a name, never from the cache.
  Async<meta::Leased<meta::Page>> list_page(const meta::List& request) {
    return client_.ask(request);
  }
  Async<std::string> read_link(InodeId inode);
  Async<std::vector<meta::Xattr>> get_xattrs(InodeId inode);
  /// Summed over all shards.
  Async<meta::InodeCount> count_inodes();

  /// Whether these are the present ones, and will be recalled before they change.
  [[nodiscard]] bool is_leased(const meta::Attributes& attributes) const;
  [[nodiscard]] bool is_leased(const Place& place, InodeId inode) const;

  Async<meta::Attributes> set_attributes(const meta::SetAttributes& request) {
    if (request.size) client_.files.note_change(request.inode);
    return client_.ask(request);
  }
  Async<> set_mark(const meta::SetMark& request) { return client_.ask(request); }
  Async<> set_xattr(const meta::SetXattr& request) { return client_.ask(request); }
  Async<meta::Attributes> create(meta::Create request);
  /// The directory is born on the shard of this worker's home. By default it has its parent's
  /// protection.
  Async<meta::Attributes> make_directory(const Place& place, uint32_t permissions, Owner owner = {},
                                         std::optional<Protection> protection = {},
                                         std::optional<uint16_t> umask = {});
  Async<meta::Attributes> link(InodeId inode, const Place& place);
  /// Returns what was removed, as it was before.
  Async<meta::Attributes> remove(const Place& place, Removing what);
  /// See meta::SwapEntry for `kept`.
  Async<> rename(const Place& from, const Place& to, IfTaken taken, bool kept = false);

 private:
  struct Rename;

  Async<meta::Found> find(const Place& place);

  /// All the steps happen or none does. EAGAIN if one of them did not find what it expected.
  Async<> run(const meta::Steps& steps);
  /// Runs what `plan` makes of the present state, and plans afresh if that changed meanwhile.
  template <class Plan>
  Async<> transact(Plan plan);

  [[nodiscard]] Status check_protection(InodeId inode, InodeId new_parent) const;
  Async<meta::Steps> plan_link(InodeId inode, const Place& place);
  Async<meta::Steps> plan_remove(const Place& place, Removing what, meta::Attributes& removed);
  Async<meta::Steps> plan_rename(Rename& rename);
  Async<> secure_replacement(const meta::Attributes& moved, const meta::Attributes& replaced);
  Async<> plan_arrival(Rename& rename, const meta::Attributes& moved, InodeId new_parent,
                       meta::Steps& steps);

  Client& client_;
  Protection protection_;
};

}  // namespace cistern::fs

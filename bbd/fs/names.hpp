// The buffer's namespace, as one worker uses it: POSIX operations made from requests to shards.
//
// Nothing is cached here, so a change that has returned is seen by any later call on any node.
#pragma once

#include "bbd/meta/transactions.hpp"

namespace cistern::fs {

/// A name in a directory.
struct Place {
  InodeId directory{};
  std::string name;
};

enum class Removing : uint8_t { kFile, kDirectory, kEither };
enum class IfTaken : uint8_t { kReplace, kFail };

class Names {
 public:
  Names(fabric::Rpc& rpc, meta::Shard& shard)
      : rpc_(rpc), shard_(shard), transactions_(rpc, shard) {}

  Task<> resume() { return transactions_.resume(); }

  Async<meta::Attributes> lookup(const Place& place);
  Async<meta::Attributes> get_attributes(InodeId inode);
  Async<meta::Attributes> set_attributes(const meta::SetAttributes& request);
  Async<std::vector<meta::NamedEntry>> list(InodeId directory);
  Async<std::string> read_link(InodeId inode);
  Async<> hold(InodeId inode, bool open);

  Async<meta::Attributes> create(const meta::Create& request);
  /// The directory is born on this worker's shard.
  Async<meta::Attributes> make_directory(const Place& place, uint32_t permissions);
  Async<meta::Attributes> link(InodeId inode, const Place& place);
  Async<> remove(const Place& place, Removing what);
  Async<> rename(const Place& from, const Place& to, IfTaken taken);

 private:
  /// Runs what `plan` makes of the present state, and plans afresh if that changed meanwhile.
  template <class Plan>
  Async<> transact(Plan plan);

  Async<meta::Steps> plan_link(InodeId inode, const Place& place);
  Async<meta::Steps> plan_remove(const Place& place, Removing what);
  Async<meta::Steps> plan_rename(const Place& from, const Place& to, IfTaken taken);
  Async<> plan_move(const meta::Attributes& directory, InodeId new_parent, meta::Steps& steps);

  fabric::Rpc& rpc_;
  meta::Shard& shard_;
  meta::Transactions transactions_;
};

}  // namespace cistern::fs

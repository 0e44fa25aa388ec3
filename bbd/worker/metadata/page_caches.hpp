// Which pages of one shard's open files each node's kernel may have, and how they are dropped.
//
// A mapping, splice(2) and sendfile(2) use the page cache without asking the worker first. So a
// change is answered only once the other nodes have dropped the pages that it touches. Until a node
// has, its stores to those pages are refused: they come as whole pages, and would undo the change.
//
// A node that has a file open may have any page at first. A refresh has it drop them all and learn
// the new size. From then on it has only what it reads and writes, so nodes that keep to their own
// parts of a file do not wait for each other, and are refreshed only twice a second.
#pragma once

#include <set>

#include "bbd/worker/metadata/leases.hpp"
#include "bbd/worker/metadata/orphans.hpp"
#include "bbd/worker/metadata/state.hpp"

namespace cistern::metadata {

class PageCaches {
 public:
  PageCaches(Clock& clock, fabric::Rpc& rpc, const State& state, const Orphans& orphans,
             const Leases& leases)
      : clock_(clock), rpc_(rpc), state_(state), orphans_(orphans), leases_(leases) {}
  PageCaches(const PageCaches&) = delete;
  PageCaches& operator=(const PageCaches&) = delete;
  ~PageCaches() { clock_.cancel(timer_); }

  /// For what a node reads or writes. With a lease it goes on to other pages without asking.
  void note_use(InodeId file, Requester node, Range range, Lease lease);
  void note_close(InodeId file, NodeId node) { caches_.erase({file, node}); }
  void forget(NodeId node);

  /// Whether the node may have a page in `range` that another has changed since.
  [[nodiscard]] bool is_stale(InodeId file, Requester node, Range range) const;
  /// Whether a node could write without telling the shard: it has no such page, and others none.
  [[nodiscard]] bool allow_write_lease(InodeId file, Requester node) const;

  /// Must be awaited straight after the change. It does not wait for an empty range.
  Task<> invalidate(InodeId file, Requester changer, Range range);

 private:
  using Key = std::pair<InodeId, NodeId>;
  struct Cache;

  [[nodiscard]] Cache* find(InodeId file, Requester node) const;
  void refresh_soon(const Key& key, const std::shared_ptr<Cache>& cache);
  Task<> refresh(Key key, std::shared_ptr<Cache> cache);
  Task<> await_drop(Key key, std::shared_ptr<Cache> cache, uint64_t change, Range range);
  Task<> drop(Key key, std::shared_ptr<Cache> cache, uint64_t change, Range range);

  Clock& clock_;
  fabric::Rpc& rpc_;
  const State& state_;
  const Orphans& orphans_;
  const Leases& leases_;
  /// Only of the nodes under which another has changed the file.
  std::map<Key, std::shared_ptr<Cache>> caches_;
  uint64_t changes_ = 0;
  /// Those whose refresh waits for the timer.
  std::set<Key> due_;
  TimerId timer_{};
};

}  // namespace cistern::metadata

// Tracks which pages of one shard's open files each node's kernel may have cached, and makes the
// nodes drop the pages that others change.
//
// mmap(2), splice(2) and sendfile(2) use the page cache without asking the worker first. So a
// change is answered only once the other nodes have dropped the pages that it touches. Until a node
// has, what it writes to those pages through a mapping is refused: such writes come as whole pages,
// and would undo the change.
//
// At first, a node that has a file open is assumed to have every page. A *refresh* makes it drop
// them all and learn the new size. From then on it has only what it reads and writes. So nodes that
// keep to their own parts of a file do not wait for each other, and are refreshed only twice a
// second.
#pragma once

#include <set>

#include "bbd/worker/metadata/leases.hpp"
#include "bbd/worker/metadata/orphans.hpp"
#include "bbd/worker/metadata/state.hpp"

namespace cistern::metadata {

/// Each Shard owns one.
class PageCaches {
 public:
  PageCaches(Clock& clock, fabric::Rpc& rpc, const State& state, const Orphans& orphans,
             const Leases& leases)
      : clock_(clock), rpc_(rpc), state_(state), orphans_(orphans), leases_(leases) {}
  PageCaches(const PageCaches&) = delete;
  PageCaches& operator=(const PageCaches&) = delete;
  ~PageCaches() { clock_.cancel(timer_); }

  /// Notes that a node has read or written a range, and so may have its pages. If it was given a
  /// `lease`, it may have any page, since it goes on to others without asking.
  void note_use(InodeId file, Requester node, Range range, Lease lease);
  void note_close(InodeId file, NodeId node) { caches_.erase({file, node}); }
  /// Forgets the pages of a node whose process is gone.
  void forget(NodeId node);

  /// True if the node may have a page in `range` that another node has changed since.
  [[nodiscard]] bool is_stale(InodeId file, Requester node, Range range) const;
  /// True if the node could safely write without telling the shard: it has no stale page of the
  /// file, and no other node has any page.
  [[nodiscard]] bool allows_write_lease(InodeId file, Requester node) const;

  /// Makes every node but `changer` drop its pages in `range`, and waits up to 10 s for that. Await
  /// it straight after the change. With an empty range it only has the nodes refreshed, so that
  /// they learn the size, and does not wait.
  Task<> invalidate(InodeId file, Requester changer, Range range);

 private:
  using Key = std::pair<InodeId, NodeId>;
  /// What one node may have of one file.
  struct Cache;

  /// Returns null if the node has no entry, in which case it may have any page.
  [[nodiscard]] Cache* find(InodeId file, Requester node) const;
  /// Starts a refresh now, or leaves it to the timer if the last is running or was too recent.
  void refresh_soon(const Key& key, const std::shared_ptr<Cache>& cache);
  Task<> refresh(Key key, std::shared_ptr<Cache> cache);
  /// Waits until the node has dropped `range`, which the change numbered `change` touched.
  Task<> await_drop(Key key, std::shared_ptr<Cache> cache, uint64_t change, Range range);
  Task<> drop(Key key, std::shared_ptr<Cache> cache, uint64_t change, Range range);

  Clock& clock_;
  fabric::Rpc& rpc_;
  const State& state_;
  const Orphans& orphans_;
  const Leases& leases_;
  /// A node has an entry only once another node has changed a file that it has open.
  std::map<Key, std::shared_ptr<Cache>> caches_;
  /// The number of the latest change that made pages stale.
  uint64_t changes_ = 0;
  /// The entries whose refresh waits for the timer.
  std::set<Key> due_;
  TimerId timer_{};
};

}  // namespace cistern::metadata

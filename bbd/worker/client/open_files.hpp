// The files that a node has open, and what it owes their shards.
//
// Under a lease, a node owes word that it has a file open, and the writes that it has made. It pays
// when the lease is recalled, at a close or sync, when much has gathered, or else within a second.
// These messages go one at a time for each file, and none of them waits for a third node.
#pragma once

#include <list>
#include <set>

#include "bbd/worker/client/inode_cache.hpp"

namespace cistern::client {

class OpenFiles {
 public:
  /// A batch of writes is sent at `batch_bytes`.
  OpenFiles(Clock& clock, fabric::Rpc& rpc, InodeCache& cache, uint64_t batch_bytes)
      : clock_(clock), rpc_(rpc), cache_(cache), batch_bytes_(batch_bytes) {}
  OpenFiles(const OpenFiles&) = delete;
  OpenFiles& operator=(const OpenFiles&) = delete;
  ~OpenFiles() { clock_.cancel(timer_); }

  Async<> open(InodeId inode);
  /// Counts the open that came with a Create.
  void adopt(const metadata::Leased<metadata::Attributes>& created,
             const InodeCache::Ticket& ticket);
  Async<> close(InodeId inode);

  /// Makes stored bytes part of a file: here under a write lease, and otherwise at its shard.
  Async<> publish(const metadata::Publish& request);

  /// Comes before a request about the inode, which must not overtake what is owed.
  Async<> flush(InodeId inode);
  /// Also reports, once, writes that the shard has refused.
  Async<> confirm(InodeId inode);
  /// Pays all that is owed.
  Async<> settle(InodeId inode);
  Async<> settle_all();
  /// For a shard that has restarted.
  Async<> settle_afresh(NodeId shard);
  /// Tells the shard once more that the file is closed here, if it is.
  void disown(InodeId inode);

  /// The writes to a file since it was last synced.
  struct Unsynced {
    /// The epoch of the first.
    std::optional<Epoch> since{};
    uint64_t count = 0;

    void add(Epoch now) { *this = {since.value_or(now), count + 1}; }
  };
  [[nodiscard]] Unsynced unsynced(InodeId inode) const;
  /// Counts a change of size or a hole as such a write, if the file is open here.
  void note_change(InodeId inode);
  void note_synced(InodeId inode, const Unsynced& synced);

  [[nodiscard]] bool owes_writes(InodeId inode) const;

  /// For extents that have turned out to be stale, since the cleaner moved their bytes.
  void forget_extents(InodeId inode);

 private:
  struct File {
    /// For the messages about it.
    Semaphore turn;
    uint32_t opens = 0;
    /// The shard knows that it is open here. Unknown after a request that failed, but may have told
    /// it.
    std::optional<bool> held = false;
    uint32_t publishing = 0;
    std::list<metadata::Flush> unsent{};
    /// The last of those has not been tried yet, and can take more.
    bool gathering = false;
    uint64_t gathered_bytes = 0;
    Status refused = kDone;
    Unsynced unsynced{};
  };

  std::shared_ptr<File> file(InodeId inode);
  [[nodiscard]] std::shared_ptr<File> find(InodeId inode) const;
  [[nodiscard]] Status check_intact(InodeId inode, const File& file) const;
  /// For bytes that no shard will hear of.
  Task<Error> abandon(Error error, std::span<const store::Extent> extents);
  Status gather(File& file, CachedInode& known, const metadata::Publish& request);
  Async<> write_through(File& file, const metadata::Publish& request);
  Async<> send_writes(File& file);
  Async<> send_open_reference(InodeId inode, File& file);
  void settle_soon(InodeId inode);
  Task<> settle_quietly(InodeId inode);

  Clock& clock_;
  fabric::Rpc& rpc_;
  InodeCache& cache_;
  uint64_t batch_bytes_;
  std::unordered_map<InodeId, std::shared_ptr<File>> files_;
  std::set<InodeId> owing_;
  TimerId timer_{};
  /// A burst of more than the transport queues would be dropped.
  Semaphore settlers_{clock_, 64};
};

}  // namespace cistern::client

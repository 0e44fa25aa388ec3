// The files that a client has open, and the updates that it has yet to send to their shards.
//
// A file's shard must learn two things: that the file is open here, which is an *open reference*,
// and which extents have been written to it. Under a lease the client may defer both. It sends them
// when the lease is recalled, at a close or a sync, when a batch is full, or else within a second.
// These messages go one at a time for each file, and none of them waits for a third node.
#pragma once

#include <list>
#include <set>

#include "bbd/worker/client/inode_cache.hpp"

namespace cistern::client {

/// Each MetadataClient has one.
class OpenFiles {
 public:
  /// A file's batch of writes is sent once it covers `batch_bytes`.
  OpenFiles(Clock& clock, fabric::Rpc& rpc, InodeCache& cache, uint64_t batch_bytes)
      : clock_(clock), rpc_(rpc), cache_(cache), batch_bytes_(batch_bytes) {}
  OpenFiles(const OpenFiles&) = delete;
  OpenFiles& operator=(const OpenFiles&) = delete;
  ~OpenFiles() { clock_.cancel(timer_); }

  /// Counts an open. The shard is told before this returns, unless it is another node's and the
  /// inode is leased. ENOENT if the file is gone.
  Async<> open(InodeId inode);
  /// Counts the open that was part of a Create. `ticket` was taken before that request.
  void adopt(const metadata::Leased<metadata::Attributes>& created,
             const InodeCache::Ticket& ticket);
  /// Counts a close. The last one sends the unsent writes, and gives up the open reference.
  Async<> close(InodeId inode);

  /// Makes stored bytes part of a file. Under a write lease they only join the file's batch.
  /// Otherwise the shard has journaled them when this returns. EIO if the shard may have lost
  /// earlier writes to the file.
  Async<> publish(const metadata::Publish& request);

  /// Gets the write lease for an open file, and sets its time as a write does. EBUSY if the shard
  /// refuses.
  Async<> take_write_lease(InodeId inode);

  /// Sends the file's unsent writes. Call it before any other request about the inode, which must
  /// not overtake them.
  Async<> flush(InodeId inode);
  /// Flushes, and gives EIO if the shard has refused a batch or may have lost unsynced writes. A
  /// refusal is reported only once. For close(2) and fsync(2).
  Async<> flush_and_check(InodeId inode);
  /// Sends the file's unsent writes, and then tells the shard whether the file is open here. After
  /// a failure it tries again every second in the background.
  Async<> update_shard(InodeId inode);
  /// Calls update_shard() for every file.
  Async<> update_all_shards();
  /// Sends a shard that has restarted the unsent writes and open references of all its files.
  Async<> reclaim(NodeId shard);
  /// If the file is not open here, tells its shard so again, within a second.
  void revalidate(InodeId inode);

  /// The writes to a file since it was last synced.
  struct Unsynced {
    /// The epoch in which the first was made. Empty if there is none.
    std::optional<Epoch> since{};
    /// Counts all writes and is never reset, so that a sync can tell if more came meanwhile.
    uint64_t count = 0;

    void add(Epoch now) { *this = {since.value_or(now), count + 1}; }
  };
  [[nodiscard]] Unsynced unsynced(InodeId inode) const;
  /// Counts a truncation or an fallocate as an unsynced write, if the file is open here.
  void note_change(InodeId inode);
  /// Call it after a sync, with what unsynced() returned before. It changes nothing if there have
  /// been more writes since.
  void note_synced(InodeId inode, const Unsynced& synced);

  [[nodiscard]] bool has_unsent_writes(InodeId inode) const;

  /// Drops the file's cached extents, so that the next read asks the shard. A write lease and the
  /// unsent writes are kept. Call it when extents prove stale, as after the cleaner has
  /// moved their bytes.
  void forget_extents(InodeId inode);

 private:
  struct File {
    /// Held while a batch or an open reference is on its way to the shard.
    Semaphore lock;
    uint32_t opens = 0;
    /// Whether the shard has an open reference of this node's. Empty after a failed request, which
    /// may or may not have reached the shard.
    std::optional<bool> referenced = false;
    /// How many write_through() calls are under way.
    uint32_t publishing = 0;
    /// The batches of writes that the shard has not acknowledged, oldest first.
    std::list<metadata::Flush> unsent{};
    /// The last batch has never been sent, and so can take more writes.
    bool gathering = false;
    uint64_t gathered_bytes = 0;
    /// Why the shard refused a batch, until flush_and_check() reports it.
    Status write_error = kDone;
    Unsynced unsynced{};
  };

  /// Returns the file's state, which it makes if there is none.
  std::shared_ptr<File> file(InodeId inode);
  [[nodiscard]] std::shared_ptr<File> find(InodeId inode) const;
  [[nodiscard]] Status check_intact(InodeId inode, const File& file) const;
  /// Releases extents that will never be published, and returns `error`.
  Task<Error> abandon(Error error, std::span<const store::Extent> extents);
  /// Adds a write to the file's batch, and to its cached extents and attributes.
  Status gather(File& file, CachedInode& cached, const metadata::Publish& request);
  /// Publishes a write at the shard, whose reply may grant a write lease.
  Async<> write_through(File& file, const metadata::Publish& request);
  Async<> send_writes(File& file);
  Async<> send_open_reference(InodeId inode, File& file);
  void update_shard_soon(InodeId inode);
  Task<> update_shard_in_background(InodeId inode);

  Clock& clock_;
  fabric::Rpc& rpc_;
  InodeCache& cache_;
  uint64_t batch_bytes_;
  std::unordered_map<InodeId, std::shared_ptr<File>> files_;
  /// The files whose shards are updated when `timer_` fires.
  std::set<InodeId> updates_due_;
  TimerId timer_{};
  /// Limits the timer's updates, since the transport would drop a burst that overflows its queue.
  Semaphore background_updates_{clock_, 64};
};

}  // namespace cistern::client

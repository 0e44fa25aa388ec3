// A journal: the checksummed log that makes an in-memory state machine durable.
//
// The file starts with a format number and with the length of the file that is known to be synced,
// each followed by its bitwise inverse. Then come the records, each a length, that many bytes and a
// CRC32C. A bad record within the synced length is damage. One beyond it is a write that a crash
// has torn, and is dropped.
//
// To compact the journal, its file is replaced by a snapshot of the state. That happens at each
// start, and whenever the file has grown to twice the last snapshot plus 1 MiB.
#pragma once

#include <functional>

#include "bbd/worker/store/disk.hpp"
#include "bbd/worker/store/rounds.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"

namespace cistern::store {

/// What the storage code needs to do I/O. The worker owns what it refers to.
struct Device {
  Clock& clock;
  /// The lanes: the threads that copy and checksum data, and make the disk's blocking calls.
  ThreadPool& pool;
  Disk& disk;
};

/// The names of a member's three journals: the store's index, the metadata shard and the stripes.
inline constexpr const char* kStoreLog = "store.log";
inline constexpr const char* kShardLog = "shard.log";
inline constexpr const char* kStripeLog = "stripe.log";
/// Ends the name of a journal's new file until that is complete and is renamed into place.
inline constexpr const char* kTempSuffix = ".new";

/// One *generation* of a journal, which is its file from one compaction to the next. The first
/// `length` bytes have been written, and their records never change.
struct JournalGeneration {
  std::string name;
  std::shared_ptr<DiskFile> file{};
  uint64_t length = 0;
};

/// What a worker expects to find on its device.
enum class RecoveryMode : uint8_t {
  kFresh,     // Nothing: the member is new.
  kRestart,   // The files of an earlier process of the same member.
  kFailover,  // The replica that a lost member sent to this node.
};

/// The store's index, the shard and the stripe table each own one. The owner changes its state in
/// memory, appends a record of the change, and then flushes or syncs.
class Journal {
 public:
  using Emit = std::function<void(ByteView record)>;
  /// Emits records from which the whole of the current state can be rebuilt.
  using Snapshot = std::function<void(const Emit&)>;

  Journal(const Device& device, std::string name, Snapshot snapshot);

  /// Passes each record to `apply`, up to the first torn one. Blocks. Call it before start().
  /// ENODEV if the file is damaged, or is missing and the mode is not kFresh. ENOTSUP if its format
  /// is unknown.
  Status replay(RecoveryMode recovery_mode,
                const std::function<Status(ByteView record)>& apply) const;
  /// Begins a new generation from a snapshot. Blocks. Call it before any append.
  Status start();

  /// Queues a record in memory. The caller must have made its change to the state already, since a
  /// snapshot may be written in the record's place.
  void append(ByteView record);
  /// Writes the queued records to the file, so that they survive the death of this process.
  Async<> flush();
  /// Flushes and syncs, so that all records so far survive a loss of power. If the journal is
  /// replicated, it also waits until the replica holders have them.
  Async<> sync();

  /// True if the last flush or sync failed.
  [[nodiscard]] bool is_broken() const { return broken_; }

  [[nodiscard]] const JournalGeneration& generation() const { return generation_; }
  /// Gives the journal the rounds that replicate it. From now on each write schedules a round, and
  /// each sync waits for one.
  void replicate_with(Rounds& shipping) { shipping_ = &shipping; }

 private:
  Result<std::unique_ptr<DiskFile>> write_snapshot();
  /// Syncs a snapshot's file, and renames it over the journal. Blocks.
  Status install(DiskFile& temp_file) const;
  void switch_to(std::unique_ptr<DiskFile> temp_file);
  Async<> sync_locally();
  Async<> write_queued();

  Device device_;
  Snapshot snapshot_;
  JournalGeneration generation_;
  Rounds* shipping_ = nullptr;
  Semaphore write_lock_;
  Semaphore sync_lock_;
  /// Framed records that have not been written yet.
  Bytes queued_;
  uint64_t file_bytes_ = 0;
  /// The size at which the file is next compacted. It is 0 after a failure, since the file cannot
  /// then be trusted.
  uint64_t rewrite_at_ = 0;
  /// A record has been appended since the last sync began, or that sync failed.
  bool unsynced_ = false;
  bool broken_ = false;
};

}  // namespace cistern::store

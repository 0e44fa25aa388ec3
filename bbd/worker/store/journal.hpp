// The checksummed, compacted log under an in-memory state machine.
//
// The file is a format number and how much of the file is known to be synced, each with its
// inverse, and then records, each a length, that many bytes and a CRC32C. A bad record is damage if
// it was synced, and else a torn end. The file is rewritten from a snapshot when it is opened and
// whenever it has doubled since.
#pragma once

#include <functional>

#include "bbd/worker/store/disk.hpp"
#include "bbd/worker/store/rounds.hpp"
#include "common/async/pool.hpp"
#include "common/async/sync.hpp"

namespace cistern::store {

/// What the storage code stands on.
struct Device {
  Clock& clock;
  /// Runs the disk's calls.
  Pool& pool;
  Disk& disk;
};

inline constexpr const char* kStoreLog = "store.log";
inline constexpr const char* kShardLog = "shard.log";
inline constexpr const char* kStripeLog = "stripe.log";
/// Of a file until it is whole.
inline constexpr const char* kTempSuffix = ".new";

/// One of a journal's files, as far as it has been written. That part never changes.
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

class Journal {
 public:
  using Emit = std::function<void(ByteView record)>;
  /// Emits records that rebuild the whole present state.
  using Snapshot = std::function<void(const Emit&)>;

  Journal(const Device& device, std::string name, Snapshot snapshot);

  /// Reads the records back, up to the first torn one. Blocks, and comes first. ENODEV if the file
  /// is damaged, or is missing despite a past.
  Status replay(RecoveryMode recovery_mode,
                const std::function<Status(ByteView record)>& apply) const;
  /// Begins a new file from a snapshot. Blocks, and comes before any append.
  Status start();

  /// Queues a record whose change has been made in memory.
  void append(ByteView record);
  /// All records so far will survive the death of this process.
  Async<> flush();
  /// All records so far will survive a loss of power.
  Async<> sync();

  /// Its last flush or sync has failed.
  [[nodiscard]] bool is_broken() const { return broken_; }

  [[nodiscard]] const JournalGeneration& generation() const { return generation_; }
  /// `shipping` is told of each write, and a sync waits for it.
  void ship_by(Rounds& shipping) { shipping_ = &shipping; }

 private:
  Result<std::unique_ptr<DiskFile>> write_snapshot();
  Status install(DiskFile& temp_file) const;
  void adopt(std::unique_ptr<DiskFile> temp_file);
  Async<> sync_here();
  Async<> write_queued();

  Device device_;
  Snapshot snapshot_;
  JournalGeneration generation_;
  Rounds* shipping_ = nullptr;
  Semaphore writer_;
  Semaphore syncer_;
  Bytes queued_;
  uint64_t file_bytes_ = 0;
  /// The size at which the file is next rewritten. Zero after a failure, when it cannot be trusted.
  uint64_t rewrite_at_ = 0;
  /// Something has been appended since the last sync began, or that failed.
  bool unsynced_ = false;
  bool broken_ = false;
};

}  // namespace cistern::store

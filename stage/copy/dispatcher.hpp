// Hands one transfer's files to the workers of a CopyPool: small files in batches, and large ones
// in parts.
//
// Bytes that leave the buffer are copied by the node that holds them. Bytes that enter it are
// spread over the nodes, round robin.
#pragma once

#include <unordered_set>

#include "common/async/sync.hpp"
#include "stage/copy/problems.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::stage {

/// Each transfer has one, as does each batch of a Replayer and each write-back pass of a cache.
class Dispatcher {
 public:
  /// Failed copies are reported to `problems`. It and `context` must outlive the dispatcher.
  Dispatcher(const Context& context, CopyOptions options, Problems& problems);

  /// Queues the copy of a file, and returns without waiting for it. The call waits only while the
  /// pool is full, at 4 work items in flight for each worker.
  Task<> send(const Copy& copy);
  /// Sends the last batch, and waits until every queued copy has finished or failed. Call it before
  /// the dispatcher is destroyed.
  Task<> flush();
  /// Has a worker make the directory `copy.destination`. Returns true if the directory is new.
  Async<bool> make_directory(const Copy& copy);
  /// Fails with EXDEV if the workers do not all see the same directory at `path`, which is on
  /// backing storage.
  Async<> check_shared(const Location& path);
  /// Calls CopyPool::before_replacing for the copies' destinations. The dispatcher does that itself
  /// for the files given to send().
  Async<> before_replacing(std::span<const Copy> copies);

  /// For a file with several hard links: true if its copy failed or went to a backup name, so that
  /// the name it was sent to must not be linked to.
  [[nodiscard]] bool has_failed(const Info& info) const { return failed_.contains(info.identity); }

 private:
  struct LargeFile;

  Task<> send_batch();
  Task<> deliver(WorkItem work_item, Semaphore::Permit permit);
  Task<> send_in_parts(const Copy& copy);
  Async<> send_parts(LargeFile& file);
  Task<> deliver_part(LargeFile& file, uint32_t index, Semaphore::Permit permit);
  Task<> finish(std::unique_ptr<LargeFile> file);
  Async<WorkItem::Reply> assign(const WorkItem& work_item);
  Async<> send_alone(const Copy& copy, const CopyOptions& options);
  Async<> keep_both(const Copy& copy);
  Task<> record_outcome(const Copy& copy, Status outcome);

  const Context& context_;
  CopyOptions options_;
  Problems& problems_;
  /// Has a permit for each work item that may be in flight.
  Semaphore slots_;
  Gate deliveries_;
  /// The small files that have yet to be sent. They are all for one directory.
  std::vector<Copy> batch_;
  uint64_t batch_bytes_ = 0;
  uint32_t next_directory_worker_ = 0;
  uint32_t next_file_worker_ = 0;
  /// The Info::identity of each file for which has_failed() is true.
  std::unordered_set<uint64_t> failed_;
};

}  // namespace cistern::stage

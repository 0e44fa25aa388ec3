// Hands one transfer's files to the crew: small ones in batches, and large ones in parts.
//
// Bytes leave the buffer from the node that holds them, and enter it on each node in turn.
#pragma once

#include <unordered_set>

#include "common/async/sync.hpp"
#include "stage/copy/findings.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::stage {

class Dispatcher {
 public:
  Dispatcher(const Context& context, CopyOptions options, Findings& findings);

  /// Returns as soon as the crew has room for more.
  Task<> send(const Copy& copy);
  /// Returns when all that was sent has arrived or failed.
  Task<> settle();
  /// True if it is new.
  Async<bool> make_directory(const Copy& copy);
  /// Fails if the workers do not all see the same directory at `path`, on backing storage.
  Async<> check_shared(const Location& path);
  /// See CopyPool. It sees to that itself for what it is sent.
  Async<> before_replacing(std::span<const Copy> copies);

  /// For a file that has several names: whether its copy is not under the name that it was sent to.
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
  Task<> conclude(const Copy& copy, Status outcome);

  const Context& context_;
  CopyOptions options_;
  Findings& findings_;
  Semaphore room_;
  Gate deliveries_;
  std::vector<Copy> batch_;
  uint64_t batch_bytes_ = 0;
  uint32_t directory_turn_ = 0;
  uint32_t file_turn_ = 0;
  std::unordered_set<uint64_t> failed_;
};

}  // namespace cistern::stage

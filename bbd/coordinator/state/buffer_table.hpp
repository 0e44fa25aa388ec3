// The table of all buffers that the coordinator knows, and the files that hold their records.
//
// A finished buffer stays in the table as history until the Reconciler removes it. Persistent
// buffers have the job id 0, so they sort first.
#pragma once

#include <map>

#include "bbd/coordinator/state/buffer.hpp"
#include "common/control/service.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance. Only BufferUpdater inserts buffers and saves records.
class BufferTable {
 public:
  /// A record is written in `scratch` and then renamed into place (see Leadership).
  BufferTable(const Config& config, std::string scratch);

  /// Reads the records that an earlier coordinator has left, without inserting them.
  [[nodiscard]] Result<std::vector<Record>> load_records() const;
  /// Replaces a record's file and syncs it. Blocks the event loop meanwhile.
  [[nodiscard]] Status save(const Record& record) const;
  /// Adds a buffer, in place of any that has the same id.
  void insert(const BufferPtr& buffer) { buffers_[buffer->record.job.id] = buffer; }
  /// Deletes a record's file and then forgets the buffer. The buffer stays if the file does.
  void remove(BufferId id);

  /// Returns every buffer. Copy the map before looping over it with a co_await.
  [[nodiscard]] const std::map<BufferId, BufferPtr>& all() const { return buffers_; }
  /// Returns null if there is no such buffer.
  [[nodiscard]] BufferPtr find(BufferId id) const;
  /// False once a buffer has been removed, or its id has gone to another job.
  [[nodiscard]] bool contains(const Buffer& buffer) const;
  /// Returns those buffers of a job that the caller may see, oldest first. ENOENT if there are
  /// none.
  [[nodiscard]] Result<std::vector<BufferPtr>> runs_of(uint32_t job, const Caller& caller) const;
  /// Returns the records of the jobs that use a persistent buffer, or wait for it.
  [[nodiscard]] std::vector<const Record*> jobs_attached_to(BufferId persistent) const;

 private:
  [[nodiscard]] std::string path_of(BufferId id) const;

  const Config& config_;
  std::string directory_;
  std::string scratch_;
  std::map<BufferId, BufferPtr> buffers_;
};

}  // namespace cistern::coordinator

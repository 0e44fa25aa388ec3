#include "bbd/coordinator/state/buffer_table.hpp"

#include <algorithm>

#include "bbd/coordinator/lifecycle/attachments.hpp"
#include "bbd/coordinator/state/permissions.hpp"
#include "common/base/text.hpp"
#include "common/encoding/record_file.hpp"

namespace cistern::coordinator {

BufferTable::BufferTable(const Config& config, std::string scratch)
    : config_(config),
      directory_(join_path(config.records_directory(), "buffers")),
      scratch_(std::move(scratch)) {}

Result<std::vector<Record>> BufferTable::load_records() const {
  TRY_LET(paths, list_records(directory_));
  std::vector<Record> records;
  for (const std::string& path : paths) {
    TRY_LET(record, load_record<Record>(path, released::buffer_record));
    records.push_back(std::move(record));
  }
  return records;
}

Status BufferTable::save(const Record& record) const {
  return replace_file(path_of(record.job.id), pack_record(record), Durability::kSynced, scratch_);
}

void BufferTable::remove(BufferId id) {
  if (remove_all(path_of(id))) buffers_.erase(id);
}

BufferPtr BufferTable::find(BufferId id) const {
  const auto found = buffers_.find(id);
  return found == buffers_.end() ? nullptr : found->second;
}

bool BufferTable::contains(const Buffer& buffer) const {
  return find(buffer.record.job.id).get() == &buffer;
}

Result<std::vector<BufferPtr>> BufferTable::runs_of(uint32_t job, const Caller& caller) const {
  std::vector<BufferPtr> found;
  for (auto next = buffers_.lower_bound({job, 0}); next != buffers_.end() && next->first.job == job;
       ++next) {
    if (job != 0 &&
        (is_privileged(caller, config_) || caller.uid == next->second->record.job.owner.uid)) {
      found.push_back(next->second);
    }
  }
  if (found.empty()) {
    return fail(ENOENT, "job {} has no buffer of yours; a job gets its buffer when it starts", job);
  }
  std::ranges::stable_sort(found, {},
                           [](const BufferPtr& run) { return run->record.job.submitted; });
  return found;
}

std::vector<const Record*> BufferTable::jobs_attached_to(BufferId persistent) const {
  std::vector<const Record*> attached_jobs;
  for (const auto& [id, buffer] : buffers_) {
    if (std::ranges::count(uses_of(buffer->record), persistent, &PersistentUse::buffer) > 0)
      attached_jobs.push_back(&buffer->record);
  }
  return attached_jobs;
}

std::string BufferTable::path_of(BufferId id) const { return join_path(directory_, to_string(id)); }

}  // namespace cistern::coordinator

#include "bbd/coordinator/state/buffer_updater.hpp"

#include <sodium.h>

#include <algorithm>

#include "bbd/coordinator/lifecycle/attachments.hpp"
#include "bbd/coordinator/lifecycle/leftovers.hpp"
#include "bbd/coordinator/lifecycle/lifecycle.hpp"
#include "bbd/coordinator/lifecycle/predecessors.hpp"
#include "common/encoding/wire.hpp"
#include "common/runtime/log.hpp"

namespace cistern::coordinator {
namespace {

constexpr size_t kKeyBytes = 32;

}  // namespace

Status BufferUpdater::load() {
  TRY_LET(records, buffers_.load_records());
  for (Record& record : records) {
    traces_.load(record.job.id);
    add_buffer(std::move(record));
  }
  return kDone;
}

Result<BufferPtr> BufferUpdater::create(Record record) {
  record.key.resize(kKeyBytes);
  randombytes_buf(record.key.data(), record.key.size());
  record.changed_ns = clock_.wall_ns();
  update_timestamps(record, false, record.changed_ns);
  TRY(traces_.forget(record.job.id));  // Its id may have been used before.
  TRY(buffers_.save(record));
  log::info("buffer {}: admitted for uid {}", to_string(record.job.id), record.job.owner.uid);
  return add_buffer(std::move(record));
}

Status BufferUpdater::update(Buffer& buffer, Record next) {
  if (!buffers_.contains(buffer)) return kDone;
  failure_detector_.note_activity();
  merge_aliases(next, member_report(next, 0));
  const Observations observed = observe(buffer, next);
  advance(next, observed);
  update_timestamps(next, observed.job_ended, clock_.wall_ns());
  const bool changed = encode_without_progress(next) != encode_without_progress(buffer.record);
  if (changed) {
    next.changed_ns = clock_.wall_ns();
    TRY(buffers_.save(next));
    buffer.changed.notify_all();
  }
  for (size_t node = 0; node < next.nodes.size(); ++node) {
    if (host_of(next, node) == host_of(buffer.record, node)) continue;
    log::warn("buffer {}: {} takes over from {}", to_string(next.job.id),
              next.job.nodes[host_of(next, node)].name, next.job.nodes[node].name);
  }
  if (next.desired.phase != buffer.record.desired.phase) {
    node_registry_.cancel_start(next.job);
    log::info("buffer {}: {}{}{}", to_string(next.job.id), to_string(next.desired.phase),
              next.desired.failure.empty() ? "" : ": ", next.desired.failure);
  }
  if (wire::encode(next.desired.membership) != wire::encode(buffer.record.desired.membership))
    buffer.members_revision = next.desired.revision;
  buffer.record = std::move(next);
  if (observer_) observer_(buffer);
  if (changed) update_attached(buffer.record);
  return kDone;
}

Async<> BufferUpdater::record_report(Buffer& buffer, NodeId node, const NodeReport& report) {
  if (!buffer.inbox.add(buffer.record, node, report)) co_return kDone;
  co_return co_await buffer.inbox_flusher->run();
}

void BufferUpdater::evict_leftovers() {
  std::vector<const Record*> records;
  records.reserve(buffers_.all().size());
  for (const auto& entry : buffers_.all()) records.push_back(&entry.second->record);
  for (const BufferId id : choose_evictions(records)) {
    Buffer& buffer = *buffers_.all().at(id);
    Record next = buffer.record;
    evict(next);
    std::ignore = update(buffer, std::move(next));  // It is chosen again otherwise.
  }
}

BufferPtr BufferUpdater::add_buffer(Record record) {
  const BufferId id = record.job.id;
  // A slurmd that went down under a job's earlier run remembers that, and runs no prolog again.
  const bool lacks_prologs = record.persistence || id.restart > 0;
  if (lacks_prologs && record.desired.phase == Phase::kStarting)
    node_registry_.request_start(record.job);
  std::vector<Instant> last_heard(record.nodes.size(), clock_.now());
  auto buffer = std::make_shared<Buffer>(Buffer{std::move(record), Liveness{std::move(last_heard)},
                                                JobStatus{clock_.now()}, Signal(clock_)});
  buffer->members_revision = buffer->record.desired.revision;
  buffer->inbox_flusher = std::make_unique<Coalescer<>>(
      clock_, buffer->record.nodes.size(),
      std::bind_front(&BufferUpdater::flush_inbox, this, std::ref(*buffer)));
  buffers_.insert(buffer);
  return buffer;
}

Async<> BufferUpdater::flush_inbox(Buffer& buffer) {
  Record next = buffer.record;
  buffer.inbox.flush_into(next);
  co_return update(buffer, std::move(next));
}

Observations BufferUpdater::observe(const Buffer& buffer, const Record& next) const {
  Observations observed;
  observed.now = clock_.wall_ns() / 1'000'000'000;
  observed.keep_held = config_.keep_held / 1s;
  observed.persistent_expiry = config_.persistent.expiry / 1s;
  observed.node_wait = config_.node_wait / 1s;
  observed.output_unreachable = buffer.output_unreachable;
  failure_detector_.observe(buffer, observed);
  job_monitor_.observe(buffer, observed);
  if (next.desired.phase < Phase::kRunning) observe_predecessors(next, observed);
  observe_attachments(next, observed);
  return observed;
}

void BufferUpdater::observe_predecessors(const Record& record, Observations& observed) const {
  const std::map<BufferId, BufferPtr>& all = buffers_.all();
  const BufferId own = record.job.id;
  for (auto run = all.lower_bound({own.job, 0}); run != all.lower_bound(own); ++run) {
    if (is_earlier_run(run->second->record, record))
      observed.earlier_runs.push_back(&run->second->record);
  }
  if (record.desired.phase != Phase::kStarting) return;
  const Dependencies dependencies(record.job);
  for (const auto& [id, buffer] : all) {
    const Record& other = buffer->record;
    if (!is_undrained(other)) continue;
    if (!buffer->job_status.ended_at && other.desired.phase == Phase::kRunning) {
      if (id.job == record.job.submission_info.submitter &&
          (has_input_for(other, record) || has_checkpoints_for(other, record)))
        observed.submitter = &other;
      continue;
    }
    // The leader's lock on the checkpoints keeps others waiting, but is gone with a lost leader.
    const bool unlocked = host_of(other, 0) != 0 ||
                          failure_detector_.down_nodes().contains(other.job.nodes.front().name);
    if (is_earlier_run(other, record) || has_input_for(other, record) ||
        dependencies.include(other) || (unlocked && has_checkpoints_for(other, record)))
      observed.predecessors.push_back(&other);
  }
}

void BufferUpdater::observe_attachments(const Record& record, Observations& observed) const {
  std::vector<BufferId> wanted = record.created;
  for (const PersistentUse& use : uses_of(record)) wanted.push_back(use.buffer);
  for (const BufferId id : wanted) {
    if (const BufferPtr persistent = buffers_.find(id))
      observed.persistent_buffers[id] = &persistent->record;
    if (!record.attached)
      std::ranges::copy(buffers_.jobs_attached_to(id), std::back_inserter(observed.attached_jobs));
  }
  if (!record.persistence) return;
  observed.attached_jobs = buffers_.jobs_attached_to(record.job.id);
  // A dropped node is erased, so a missing one is waited for unless a job needs its replicas.
  observed.may_drop_nodes = !observed.attached_jobs.empty() && !observed.recovering &&
                            record.job.plan->protection != Protection::kNone;
}

/// An update that fails here is made again at the next tick.
void BufferUpdater::update_attached(const Record& record) {
  std::vector<BufferId> others;
  others.reserve(record.desired.attachments.size());
  for (const Attachment& attachment : record.desired.attachments)
    others.push_back(attachment.buffer);
  if (record.persistence) {
    for (const Record* attached_job : buffers_.jobs_attached_to(record.job.id))
      others.push_back(attached_job->job.id);
  }
  for (const BufferId id : others) {
    const BufferPtr other = buffers_.find(id);
    if (other) std::ignore = update(*other, other->record);
  }
}

}  // namespace cistern::coordinator

#include "bbd/coordinator/services/notice_delivery.hpp"

#include <algorithm>

#include "bbd/coordinator/state/permissions.hpp"
#include "common/runtime/log.hpp"

namespace cistern::coordinator {
namespace {

/// The pause doubles after each failure, up to this many times: to about four minutes.
constexpr size_t kMaxDoublings = 8;
/// After so many attempts, the file is taken to be gone. An attempt that reaches no node is never
/// the last.
constexpr size_t kMaxAttempts = 16;

}  // namespace

void NoticeDelivery::add_handlers(Service& service) {
  service.add(this, &NoticeDelivery::report_append);
}

void NoticeDelivery::deliver_pending(Buffer& buffer) {
  if (buffer.record.pending_notices.empty() || !buffers_.contains(buffer)) return;
  if (!std::exchange(buffer.delivering, true)) detach(deliver(buffers_.find(buffer.record.job.id)));
}

Task<> NoticeDelivery::deliver(BufferPtr buffer) {
  co_await yield(clock_);  // The caller may be in the middle of an update.
  Record& record = buffer->record;
  const BufferId id = record.job.id;
  for (size_t attempt = 0; !record.pending_notices.empty();) {
    const std::string text = record.pending_notices;
    const Status written = co_await write_to_output(*buffer, text, attempt);
    if (!buffers_.contains(*buffer)) break;  // Its id is another job's now.
    if (!written && attempt == 0) {
      log::warn("buffer {}: cannot write to the job's output yet: {}", to_string(id),
                written.error().message);
    }
    const bool done = written || (++attempt >= kMaxAttempts && written.code() != ENOTCONN);
    const size_t consumed = done ? text.size() : 0;
    buffer->output_unreachable = !written;
    Record next = record;
    next.pending_notices.erase(0, consumed);
    if (!updater_.update(*buffer, std::move(next))) record.pending_notices.erase(0, consumed);
    if (done) attempt = 0;
    if (!done) co_await sleep_for(clock_, 1s * (1 << std::min(attempt - 1, kMaxDoublings)));
  }
  buffer->output_unreachable = buffer->delivering = false;
}

/// Each attempt takes the next node. The job's own come first, since the file may be local to one.
Async<> NoticeDelivery::write_to_output(const Buffer& buffer, const std::string& text,
                                        size_t attempt) {
  const Record& record = buffer.record;
  if (record.job.output.empty()) {
    const uint32_t job = record.job.id.job;
    if (job == 0) co_return kDone;
    co_return co_await pool_.run([&]() -> Status {
      scheduler_.notify(job, text);
      return kDone;
    });
  }
  std::set<std::string> others = co_await node_registry_.nodes_up();
  for (const std::string& name : failure_detector_.down_nodes()) others.erase(name);
  const std::vector<bool> silent = failure_detector_.silent_nodes(buffer);
  std::vector<std::string> nodes;
  for (size_t node = 0; node < silent.size(); ++node) {
    const std::string& name = record.job.nodes[node].name;
    const bool is_lost =
        host_of(record, node) != node || (silent[node] && !record.nodes[node].gone);
    if (others.erase(name) > 0 && !is_lost) nodes.push_back(name);
  }
  nodes.insert(nodes.end(), others.begin(), others.end());
  if (nodes.empty()) co_return fail(ENOTCONN, "no node is up");
  const AppendCommand append{
      .owner = record.job.owner, .path = record.job.output, .text = text, .groups = record.groups};
  auto delivery = node_registry_.append_on(nodes[attempt % nodes.size()], append);
  co_return co_await delivery;
}

Status NoticeDelivery::report_append(const ReportAppend& request, Caller& caller) {
  TRY(check_privileged(caller, config_));
  node_registry_.acknowledge(request);
  return kDone;
}

}  // namespace cistern::coordinator

// Takes a record's notices to its job's output.
//
// The coordinator may not be root, and may not have the users' file systems. So it asks a node,
// which writes with the owner's rights. Any node will do if the job's own are gone.
#include "bbd/coordinator/coordinator.hpp"
#include "bbd/coordinator/lifecycle/membership.hpp"

namespace cistern::coordinator {
namespace {

/// The pause doubles after each failure, up to this many times: to about four minutes.
constexpr size_t kMaxDoublings = 8;
/// After so many attempts, the file is taken to be gone. Those that reach no node never end it.
constexpr size_t kMaxAttempts = 16;

}  // namespace

void Coordinator::post_notices(Buffer& buffer) {
  const auto found = buffers_.find(buffer.record.job.id);
  if (buffer.record.untold.empty() || found == buffers_.end() || found->second.get() != &buffer)
    return;
  if (!std::exchange(buffer.delivering, true)) detach(deliver_notices(found->second));
}

Task<> Coordinator::deliver_notices(BufferPtr buffer) {
  co_await yield(clock_);  // The caller may be in the middle of an update.
  Record& record = buffer->record;
  const BufferId id = record.job.id;
  for (size_t attempt = 0; !record.untold.empty();) {
    const std::string text = record.untold;
    const Status written = co_await write_to_output(*buffer, text, attempt);
    if (!buffers_.contains(id) || buffers_[id] != buffer) break;  // Its id is another job's now.
    if (!written && attempt == 0) {
      log::warn("buffer {}: cannot write to the job's output yet: {}", to_string(id),
                written.error().message);
    }
    const bool over = written || (++attempt >= kMaxAttempts && written.code() != ENOTCONN);
    const size_t told = over ? text.size() : 0;
    buffer->output_unreachable = !written;
    Record next = record;
    next.untold.erase(0, told);
    if (!update(*buffer, std::move(next))) record.untold.erase(0, told);
    if (over) attempt = 0;
    if (!over) co_await sleep_for(clock_, 1s * (1 << std::min(attempt - 1, kMaxDoublings)));
  }
  buffer->output_unreachable = buffer->delivering = false;
}

/// Each attempt takes the next node. The job's own come first, since the file may be local to one.
Async<> Coordinator::write_to_output(const Buffer& buffer, const std::string& text,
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
  for (const std::string& name : down_) others.erase(name);
  const std::vector<bool> silent = observe(buffer).silent;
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
  auto delivery = node_registry_.deliver(nodes[attempt % nodes.size()], append);
  co_return co_await delivery;
}

Status Coordinator::report_append(const ReportAppend& request, Caller& caller) {
  TRY(check_site(caller));
  node_registry_.acknowledge(request);
  return kDone;
}

}  // namespace cistern::coordinator

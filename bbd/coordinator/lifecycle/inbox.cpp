#include "bbd/coordinator/lifecycle/inbox.hpp"

#include "common/encoding/wire.hpp"

namespace cistern::coordinator {
namespace {

NodeReport without_progress(NodeReport node) {
  if (node.worker) node.worker->usage = {};
  for (WorkerReport& promoted : node.promoted_replicas) promoted.usage = {};
  return node;
}

}  // namespace

Bytes encode_without_progress(Record record) {
  for (NodeReport& node : record.nodes) node = without_progress(std::move(node));
  return wire::encode(record);
}

const NodeReport& Inbox::latest(const Record& record, NodeId node) const {
  const auto found = waiting_.find(node);
  return found == waiting_.end() ? record.nodes[raw(node)] : found->second;
}

bool Inbox::add(Record& record, NodeId node, NodeReport report) {
  const NodeReport& before = latest(record, node);
  // A bbd that has just restarted has not heard from its worker yet.
  if (!report.worker)
    std::tie(report.worker, report.promoted_replicas) =
        std::tie(before.worker, before.promoted_replicas);
  const bool waits = waiting_.contains(node) || wire::encode(without_progress(report)) !=
                                                    wire::encode(without_progress(before));
  (waits ? waiting_[node] : record.nodes[raw(node)]) = std::move(report);
  return waits;
}

void Inbox::flush_into(Record& record) {
  for (auto& [node, report] : std::exchange(waiting_, {}))
    record.nodes[raw(node)] = std::move(report);
}

}  // namespace cistern::coordinator

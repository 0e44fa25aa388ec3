// Nodes' reports on their way into a buffer's record, which costs too much to write for each.
#pragma once

#include "bbd/coordinator/lifecycle/lifecycle.hpp"

namespace cistern::coordinator {

/// What a restarted coordinator must not forget. Progress figures come again by themselves.
Bytes milestones_of(Record record);

class Inbox {
 public:
  /// The last that a node has said.
  [[nodiscard]] const NodeReport& latest(const Record& record, NodeId node) const;

  /// True if the report has a milestone, and waits here. Mere progress goes straight to `record`.
  bool take(Record& record, NodeId node, NodeReport report);
  void empty_into(Record& record);

 private:
  std::map<NodeId, NodeReport> waiting_;
};

}  // namespace cistern::coordinator

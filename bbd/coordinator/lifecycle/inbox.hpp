// Batches nodes' reports on their way into a buffer's record, which costs too much to write for
// each report.
#pragma once

#include <map>

#include "bbd/coordinator/lifecycle/record.hpp"

namespace cistern::coordinator {

/// Encodes what a restarted coordinator must not forget, so that two records can be compared. The
/// workers' usage figures are left out, since the next reports bring them again.
Bytes encode_without_progress(Record record);

/// The reports that wait for the next write of a record, at most one for each node. Each buffer has
/// one inbox.
class Inbox {
 public:
  /// Returns a node's latest report, whether that waits here or is in `record`.
  [[nodiscard]] const NodeReport& latest(const Record& record, NodeId node) const;

  /// Takes a node's report. One that changes only usage figures goes straight into `record`, unless
  /// an earlier one is waiting. Any other waits here for flush_into(), and the call returns true.
  bool add(Record& record, NodeId node, NodeReport report);
  /// Moves all waiting reports into `record`.
  void flush_into(Record& record);

 private:
  std::map<NodeId, NodeReport> waiting_;
};

}  // namespace cistern::coordinator

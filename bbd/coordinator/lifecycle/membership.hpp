// Who plays each member of a buffer, and who keeps its copies.
#pragma once

#include "bbd/coordinator/lifecycle/lifecycle.hpp"

namespace cistern::coordinator {

/// The node on which a member is played: its own, or its heir.
size_t host_of(const Record& record, size_t member);
/// The last word from whoever plays it.
const WorkerReport& worker_of(const Record& record, size_t member);

/// A node has been dropped, or the drain waits for one.
bool has_lost_node(const Record& record);

/// Why the job's nodes cannot give the protection that it demands; empty if they can.
std::string protection_shortfall(const Record& record);

/// Drops each node that is down and unresponsive, or whose device is lost or spent, and gives its
/// members to nodes that have their copies. A dropped node is erased, so one that may come back
/// with data which the others lack is kept.
void choose_failover_targets(Record& record, const Observations& observed);
/// A new epoch whenever a member has a new address or new partners or is retired, once every one
/// has an address.
void update_membership(Record& record);

}  // namespace cistern::coordinator

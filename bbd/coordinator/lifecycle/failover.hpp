// Decides when a node is dropped from a buffer, and which nodes take over its members. All the
// functions are pure.
//
// A member's failover target is one of its failover candidates: the replica holders that have all
// its journals. The target's worker then runs the member, shard and store, from the replicas there.
// state/failure_detector.hpp says how a node comes to be observed as down and unresponsive.
#pragma once

#include "bbd/coordinator/lifecycle/record.hpp"

namespace cistern::coordinator {

/// True if the buffer would go on without a node that turned out to be lost: it has several nodes,
/// and is running, draining, or held while it waits for a node.
bool can_drop_nodes(const Record& record);

/// True if a member has failed over, or the drain is waiting for a missing node.
bool has_lost_node(const Record& record);

/// Brings Record::failover_candidates up to date with the workers' reports and the replica sets.
void update_failover_candidates(Record& record);

/// Drops each node that is both down and unresponsive, or whose device is lost or can no longer be
/// written, and gives each of its members to the first failover candidate that is healthy.
///
/// A node counts as dropped once its own member has a failover target. If it comes back, it deletes
/// its data. That includes its unprotected data, which is then lost for good. A node is waited for
/// instead if one of its members has no healthy candidate, or if it is down and unresponsive while
/// more failure domains are missing than parity can rebuild. One that is only unwritable also waits
/// until the other members no longer need it. Call update_membership() afterwards.
void choose_failover_targets(Record& record, const Observations& observed);

}  // namespace cistern::coordinator

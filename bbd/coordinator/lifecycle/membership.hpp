// Maintains a buffer's membership: each member's address and replica set, and the epoch. All the
// functions are pure. Who takes over a lost member is decided in failover.hpp.
#pragma once

#include "bbd/coordinator/lifecycle/record.hpp"

namespace cistern::coordinator {

/// Returns why the job's nodes cannot give the protection that it demands, or "" if they can.
std::string protection_shortfall(const Record& record);

/// Takes up the workers' new addresses, retires nodes whose device is failing, and fills the
/// replica sets. Any of those changes starts a new epoch. Does nothing until every member has
/// reported its first address.
void update_membership(Record& record);

}  // namespace cistern::coordinator

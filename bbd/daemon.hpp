// The entry points of the roles in which bbd runs. Each returns only if it cannot start, or has
// finished.
#pragma once

#include <string>

#include "common/site/config.hpp"

namespace cistern {

/// Runs a compute node's service. Requires root.
Status run_node(const Config& config);
/// Runs the site's coordinator. While another is active, it stands by.
Status run_coordinator(const Config& config);

/// Runs a coordinator and its node services, as an ordinary user, for the one job in a private site
/// (common/site/private_site.hpp). Standard input is a socket, to which the daemon writes a byte
/// when it serves. When the socket closes, the daemon ends the job, waits for the drain, and
/// removes the site unless data is held there.
Status run_private(const std::string& site);

/// Runs one node service of a private site that spans an allocation, whose coordinator listens on
/// `port`. run_private() starts these as a job step, and each stays until its standard input
/// closes.
Status run_private_member(const std::string& site, uint16_t port);

}  // namespace cistern

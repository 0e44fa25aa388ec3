// The roles in which bbd runs. Each returns only if it cannot start, or has finished.
#pragma once

#include <string>

#include "common/site/config.hpp"

namespace cistern {

Status run_node(const Config& config);
Status run_coordinator(const Config& config);

/// Both at once, as an ordinary user, for the one job in a private site
/// (common/site/private_site.hpp). Standard input is a socket, to which it writes a byte when it
/// serves. When that closes, it ends the job, waits for the drain, and removes the site unless data
/// is held there.
Status run_private(const std::string& site);

/// One node of a private site that spans an allocation. The other starts these as a job step, and
/// each stays until its standard input closes.
Status run_private_member(const std::string& site, uint16_t port);

}  // namespace cistern

// Holds a plan to what the site offers: its pools, defaults and limits.
#pragma once

#include "common/plan/parser.hpp"
#include "common/site/config.hpp"

namespace cistern {

/// As parse_script, for a job on so many nodes. The plan names its pool as the site does.
Result<ParsedScript> parse_at_site(std::string_view script, const JobFacts& job, uint32_t nodes,
                                   const Config& config);

inline Error refuse_heterogeneous() {
  return fail(ENOTSUP, "a heterogeneous job cannot have a buffer; submit its parts as one job");
}

/// For a new persistent buffer of a user who has some already.
Status check_quota(uint64_t bytes, uint64_t taken_bytes, const Config& config);

/// The GRES that counts a pool's MiB.
std::string gres_of(const std::string& pool);

}  // namespace cistern

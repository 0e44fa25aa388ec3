// Applies the site's pools, defaults and limits, from bbd.toml, to a job's plan.
#pragma once

#include "common/plan/parser.hpp"
#include "common/site/config.hpp"

namespace cistern {

/// Calls parse_script(), fills in the site's defaults, and checks the plan against the site's
/// limits for a job on `nodes` nodes. A pool's alias is replaced by its real name.
Result<ParsedScript> parse_at_site(std::string_view script, const JobFacts& job, uint32_t nodes,
                                   const Config& config);

/// Returns the error for a heterogeneous job that asks for a buffer.
inline Error refuse_heterogeneous() {
  return fail(ENOTSUP, "a heterogeneous job cannot have a buffer; submit its parts as one job");
}

/// Checks that a user whose persistent buffers have `taken_bytes` may create one of `bytes`. EDQUOT
/// if that exceeds the quota, and ENOTSUP if the site has no persistent buffers.
Status check_quota(uint64_t bytes, uint64_t taken_bytes, const Config& config);

/// Returns the name of the GRES (Slurm's generic resource) that counts a pool's space in MiB.
std::string gres_of(const std::string& pool);

}  // namespace cistern

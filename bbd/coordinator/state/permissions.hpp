// Decides which callers may make the coordinator's privileged requests, and see every user's
// buffers.
#pragma once

#include <unistd.h>

#include "common/control/service.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// True for root, Slurm's own user, and the user that the coordinator runs as.
inline bool is_privileged(const Caller& caller, const Config& config) {
  return caller.uid == 0 || caller.uid == config.slurm_user || caller.uid == ::geteuid();
}

/// EACCES unless the caller is privileged.
inline Status check_privileged(const Caller& caller, const Config& config) {
  if (is_privileged(caller, config)) return kDone;
  return fail(EACCES, "only root and Slurm's own user may ask that");
}

}  // namespace cistern::coordinator

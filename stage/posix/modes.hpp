// Gives a file on backing storage the permissions that the job would have got by writing it there.
//
// The file is created with those permissions, so it is never more open while it is being copied.
// Only its owner has extra rights until it is finished. All of these calls block.
#pragma once

#include <sys/types.h>

#include <string>

#include "common/base/result.hpp"
#include "stage/info.hpp"

namespace cistern::stage {

/// Returns the mode to give open(2) or mkdir(2) for a copy of `like` at `path`.
mode_t mode_to_create(const std::string& path, const Info& like);

/// Sets the final permissions of a file or directory that was created with mode_to_create. It adds
/// what this process's umask removed, and takes back the owner's extra rights. The error is a bare
/// errno.
Status set_final_mode(const std::string& path, const Info& like);

}  // namespace cistern::stage

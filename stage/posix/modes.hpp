// Gives a file on backing storage the permissions that the job would have got by writing it there.
//
// It is created with them, and so is never more open on the way. Only its owner has more rights
// until it is finished. All of these calls block.
#pragma once

#include <sys/types.h>

#include <string>

#include "common/base/result.hpp"
#include "stage/info.hpp"

namespace cistern::stage {

/// The mode to give open(2) or mkdir(2) for a copy of `like` at `path`.
mode_t mode_to_create(const std::string& path, const Info& like);

/// For what was created so. Makes up for this process's umask, and takes back the owner's extra
/// rights. The error is a bare errno.
Status set_final_mode(const std::string& path, const Info& like);

}  // namespace cistern::stage

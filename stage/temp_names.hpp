// The pieces from which the names of temporary files and directories are made.
#pragma once

#include <string>
#include <string_view>

namespace cistern::stage {

/// Starts the name of whatever Cistern has put in a user's directory only for a while: a file that
/// is being copied, or a checkpoint version on its way in or out.
inline constexpr std::string_view kTemporaryPrefix = ".cistern-";

/// A part for a temporary name, different at each call on any node. A name that is used twice may
/// still mean the first file to another node's client, or to a worker that was given up for dead.
std::string unique_suffix();

}  // namespace cistern::stage

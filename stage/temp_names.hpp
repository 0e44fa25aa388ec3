// The pieces from which the names of temporary files and directories are made.
#pragma once

#include <string>
#include <string_view>

namespace cistern::stage {

/// Starts the name of whatever Cistern puts in a user's directory temporarily: a file that is being
/// copied, or a checkpoint version that is being added or deleted.
inline constexpr std::string_view kTemporaryPrefix = ".cistern-";

/// Returns 16 random hexadecimal digits for a temporary name. A name must not be used twice, since
/// it may still mean the first file to another node's client, or to a worker that was taken for
/// dead.
std::string unique_suffix();

}  // namespace cistern::stage

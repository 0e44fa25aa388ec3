// Bypasses the names and attributes that a network file system's client has cached.
//
// Such a client, as for NFS or FUSE, may answer for a minute from what it saw last. It then misses
// a file that another node has made, and finds the old file where another node has replaced one.
// All of these calls block.
#pragma once

#include <sys/stat.h>

#include <string>

#include "common/base/result.hpp"

namespace cistern::stage {

/// Like fstatat(2), but the attributes come from the server. The error is a bare errno.
Result<struct statx> stat_at_server(int directory, const char* name, int flags);

/// Makes the client look up the last name in `path` again, and any missing directory above it.
void revalidate_name(const std::string& path);
/// Makes the client look up every name in `path` again, and those in the targets of its links.
void revalidate_path(const std::string& path);
/// Revalidates `path` and its attributes, so that this node's next calls find the file as the
/// server has it.
Result<struct statx> stat_afresh(const std::string& path);

/// Returns the result of `call`, which uses `paths`. If that is ENOENT or ESTALE, it revalidates
/// the paths and makes the call once more.
template <class Call, class... Paths>
auto past_cache(Call call, const Paths&... paths) {
  auto result = call();
  if (result.code() != ENOENT && result.code() != ESTALE) return result;
  (revalidate_path(paths), ...);
  return call();
}

}  // namespace cistern::stage

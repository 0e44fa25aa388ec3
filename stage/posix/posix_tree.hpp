// Backing storage that is a mounted file system, used with the rights of this process.
#pragma once

#include "common/async/pool.hpp"
#include "common/system/posix.hpp"
#include "stage/backing.hpp"

namespace cistern::stage {

/// Every call runs on `pool`, so a file system that stalls holds up nothing else. `warn` is
/// called at most once, on any thread, if storage refuses to keep permissions or times.
std::unique_ptr<BackingFileSystem> make_posix_tree(
    Pool& pool, std::function<void(const std::string&)> warn = {});

/// Writes `contents` at the start of `file`, and closes it, since a write may fail only then. It
/// blocks. `path` is for the error.
Status write_and_close(Fd file, ByteView contents, const std::string& path);

}  // namespace cistern::stage

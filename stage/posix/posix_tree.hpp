// The tree for backing storage that is a mounted file system. It acts with this process's rights.
#pragma once

#include "common/async/thread_pool.hpp"
#include "common/system/posix.hpp"
#include "stage/backing.hpp"

namespace cistern::stage {

/// Makes the tree. Every call on it runs on `pool`, so a file system that stalls holds up nothing
/// else. `warn` is called at most once, on any thread, if storage refuses to keep permissions or
/// times.
std::unique_ptr<BackingFileSystem> make_posix_tree(
    ThreadPool& pool, std::function<void(const std::string&)> warn = {});

/// Writes `contents` at the start of `file`, closes it and checks the close, since a write may fail
/// only then. Blocks. `path` is used only in the error message.
Status write_and_close(Fd file, ByteView contents, const std::string& path);

}  // namespace cistern::stage

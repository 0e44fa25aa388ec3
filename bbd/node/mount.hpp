// Mounts FUSE: directly as root, and through fusermount3 as anybody else.
#pragma once

#include <string>

#include "common/system/posix.hpp"

namespace cistern::node {

/// Mounts a FUSE file system on `directory`, and returns its connection for a worker to serve.
Result<Fd> mount_fuse(const std::string& directory, bool read_only);

/// Detaches whatever is mounted on `directory`, at once, even if it is in use. As root, it also
/// fails the requests that wait.
void unmount_fuse(const std::string& directory);

}  // namespace cistern::node

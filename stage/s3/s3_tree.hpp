// The tree for backing storage that is S3, or is compatible with it. It uses the credentials of
// this process's user.
//
// A prefix is a directory. There are no links and no renames, and files come only through the
// receiver. common/plan/object_path.hpp says how keys are named.
#pragma once

#include "common/async/clock.hpp"
#include "common/async/thread_pool.hpp"
#include "common/site/config.hpp"
#include "stage/backing.hpp"

namespace cistern::stage::s3 {

struct Setup {
  Clock& clock;
  /// Makes a pool with the given number of threads. It is called once, at the first request.
  std::function<ThreadPool&(unsigned)> make_pool;
  S3Config site;
  /// The job's working directory.
  std::string directory;
  /// Names this buffer as the holder of its locks. It is the same in all of the buffer's processes,
  /// so a restarted one takes its locks back at once.
  std::string holder;
};

/// Makes the tree, of which each worker has one. It reads no profile and starts no thread until it
/// is used. It must live as long as its clock runs.
std::unique_ptr<ObjectStore> make_tree(Setup setup);

}  // namespace cistern::stage::s3

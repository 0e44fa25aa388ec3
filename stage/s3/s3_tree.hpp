// Backing storage that is S3, or speaks as it does, used with the credentials of this process's
// user.
//
// A prefix is a directory. There are no links and no renames, and files come only through the
// receiver. common/plan/object_path.hpp says how keys are named.
#pragma once

#include "common/async/clock.hpp"
#include "common/async/pool.hpp"
#include "common/site/config.hpp"
#include "stage/backing.hpp"

namespace cistern::stage::s3 {

struct Setup {
  Clock& clock;
  /// Gives a pool of so many threads. It is called once, when the first request is made.
  std::function<Pool&(unsigned)> make_pool;
  S3Config site;
  /// The job's working directory.
  std::string directory;
  /// The same in every process of one buffer, which so takes its own locks back after a restart.
  std::string holder;
};

/// Nothing is read or started until it is used. It must last as long as its clock runs.
std::unique_ptr<ObjectStore> make_tree(Setup setup);

}  // namespace cistern::stage::s3

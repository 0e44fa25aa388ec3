#include "bbd/role.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "common/base/text.hpp"

namespace cistern {

Status Role::lock(const Config& config, std::string_view name) {
  TRY(make_directories(config.state_directory));
  const std::string path = join_path(config.state_directory, fmt::format("{}.lock", name));
  TRY_LET(lock, open_file(path, O_RDWR | O_CREAT, 0600));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return fail(EBUSY, "another bbd is running: it holds {}", quote(path));
  }
  lock_ = std::move(lock);
  return kDone;
}

std::string node_socket(const Config& config) {
  return join_path(config.run_directory, kNodeSocketName);
}

}  // namespace cistern

#include "stage/posix/client_cache.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/text.hpp"

namespace cistern::stage {
namespace {

constexpr int kMaxLinksFollowed = 40;

/// Makes the client look up the last name in `path` again. Returns false if the directory that
/// should hold that name is missing.
bool look_up_again(const std::string& path) {
  // NFS drops a directory's cached names when it learns that the directory has changed.
  const std::string parent = parent_of(path);
  const auto directory = stat_at_server(AT_FDCWD, parent.empty() ? "." : parent.c_str(), 0);
  if (!directory || directory->stx_nlink == 0) return false;
  // FUSE keeps each name for a fixed time, unless a call is about to create that name. This call
  // always fails after its lookup, since no link can cross file systems.
  std::ignore = ::link("/proc", path.c_str());
  return true;
}

void revalidate_each(const std::filesystem::path& path, int& links_left) {
  std::filesystem::path reached;
  for (const std::filesystem::path& name : path) {
    reached /= name;
    if (reached == reached.root_path()) continue;
    look_up_again(reached);
    std::error_code no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(reached, no_link);
    if (!no_link && --links_left >= 0) revalidate_each(reached.parent_path() / target, links_left);
  }
}

}  // namespace

Result<struct statx> stat_at_server(int directory, const char* name, int flags) {
  struct statx found{};
  if (::statx(directory, name, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &found) != 0)
    return fail(errno);
  return found;
}

void revalidate_name(const std::string& path) {
  if (!look_up_again(path)) revalidate_path(path);
}

void revalidate_path(const std::string& path) {
  int links_left = kMaxLinksFollowed;
  revalidate_each(path, links_left);
}

Result<struct statx> stat_afresh(const std::string& path) {
  revalidate_path(path);
  return stat_at_server(AT_FDCWD, path.c_str(), 0);
}

}  // namespace cistern::stage

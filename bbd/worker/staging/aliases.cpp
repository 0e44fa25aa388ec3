#include "bbd/worker/staging/aliases.hpp"

#include <filesystem>

#include "common/plan/backing_paths.hpp"

namespace cistern::worker {
namespace {

/// Resolves the symbolic links in `path`. Unlike realpath(3), it follows a link whose target does
/// not exist, since a drain may be about to make that.
std::filesystem::path follow_links(const std::filesystem::path& path, int& links_left) {
  std::filesystem::path real = "/";
  for (const std::filesystem::path& name : path.relative_path()) {
    if (name.empty() || name == ".") continue;
    real = name == ".." ? real.parent_path() : real / name;
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(real, not_a_link);
    if (!not_a_link && links_left-- > 0)
      real = follow_links(real.parent_path() / target, links_left);
  }
  return real;
}

}  // namespace

std::vector<Alias> find_aliases(const Plan& plan) {
  constexpr int kMaxLinks = 40;  // The kernel's own limit.
  std::vector<Alias> aliases;
  for (const std::vector<Location>& places :
       {backing_paths_read(plan), backing_paths_written(plan)}) {
    for (const Location& place : places) {
      if (place.kind() != Location::Kind::kFileSystem) continue;
      int links_left = kMaxLinks;
      const Location real = Location::file_system(follow_links(place.text(), links_left));
      if (real != place) aliases.push_back({place, real});
    }
  }
  return aliases;
}

}  // namespace cistern::worker

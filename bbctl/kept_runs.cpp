#include "bbctl/kept_runs.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "common/base/text.hpp"
#include "common/system/directory.hpp"
#include "common/system/posix.hpp"

namespace cistern::bbctl {
namespace {

constexpr size_t kMaxKeptRuns = 4;
constexpr const char* kKeptMarker = "kept";

/// Returns this user's kept runs on a device, oldest first.
std::vector<std::string> find_kept_runs(const std::string& device) {
  std::multimap<std::pair<int64_t, int64_t>, std::string> by_age;
  const auto names = list_directory(device);
  for (const std::string& name : names ? *names : std::vector<std::string>()) {
    const std::string site = join_path(device, name);
    struct stat directory{};
    struct stat marker{};
    if (name.starts_with("cistern-") && ::lstat(site.c_str(), &directory) == 0 &&
        S_ISDIR(directory.st_mode) && directory.st_uid == ::getuid() &&
        ::stat(join_path(site, kKeptMarker).c_str(), &marker) == 0)
      by_age.emplace(std::pair(marker.st_mtim.tv_sec, marker.st_mtim.tv_nsec), site);
  }
  std::vector<std::string> sites;
  for (const auto& entry : by_age) sites.push_back(entry.second);
  return sites;
}

}  // namespace

void note_kept_run(const std::string& site) {
  // If the marker cannot be written, the directory is never evicted, like held data.
  std::ignore = replace_file(join_path(site, kKeptMarker), {});
  const std::vector<std::string> sites = find_kept_runs(parent_of(site));
  for (size_t index = 0; index + kMaxKeptRuns < sites.size(); ++index)
    std::ignore = remove_all(sites[index]);
}

void evict_kept_runs(const std::string& device, uint64_t wanted_bytes) {
  std::error_code unknown;
  const auto has_room = [&] {
    return std::filesystem::space(device, unknown).available >= wanted_bytes;
  };
  if (has_room()) return;
  for (const std::string& site : find_kept_runs(device)) {
    if (!has_room()) std::ignore = remove_all(site);
  }
}

}  // namespace cistern::bbctl

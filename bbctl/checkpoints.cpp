// bbctl checkpoints: the versions in a checkpoint destination. It reads only their manifests.
#include <fmt/chrono.h>
#include <sys/stat.h>

#include "bbctl/commands.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/stored.hpp"
#include "common/base/text.hpp"

namespace cistern::bbctl {
namespace {

std::string_view condition_of(const stage::Version& version) {
  if (version.manifest.code() == ENOTSUP || version.manifest.code() == EACCES) return "unreadable";
  if (!version.manifest || version.damaged) return "damaged";
  return version.rejected ? "rejected" : "complete";
}

std::string saved_at(const stage::Version& version) {
  struct stat found{};
  if (::stat(join_path(version.directory, kManifestName).c_str(), &found) != 0) return "-";
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}", local_time(found.st_mtime));
}

Json listing_of(const StoredVersion& stored) {
  const Result<Manifest>& manifest = stored.found.manifest;
  Json entry{{"name", stored.name},
             {"version", stored.number},
             {"state", condition_of(stored.found)},
             {"latest", stored.latest},
             {"directory", stored.found.directory.text()}};
  if (!manifest) {
    entry["error"] = manifest.error().message;
    return entry;
  }
  Json regions = Json::array();
  for (const SavedRegion& region : manifest->regions) {
    regions.push_back({{"name", region.name}, {"type", region.type}, {"shape", region.shape}});
  }
  entry.update({{"kind", manifest->kind},
                {"ranks", manifest->ranks},
                {"bytes", stored.bytes()},
                {"saved", saved_at(stored.found)},
                {"regions", regions}});
  if (!manifest->label.empty()) entry["label"] = manifest->label;
  return entry;
}

void print_listing(const std::vector<StoredVersion>& versions) {
  constexpr const char* kRow = "{:<16} {:>10} {:<9} {:>6} {:>10}  {:<19}  {}{}\n";
  fmt::print(kRow, "NAME", "VERSION", "KIND", "RANKS", "SIZE", "SAVED", "STATE", "");
  for (const StoredVersion& stored : versions) {
    const Result<Manifest>& manifest = stored.found.manifest;
    fmt::print(kRow, printable(stored.name), stored.number,
               manifest ? printable(manifest->kind) : "-",
               manifest ? std::to_string(manifest->ranks) : "-",
               manifest ? format_size(stored.bytes()) : "-", saved_at(stored.found),
               condition_of(stored.found), stored.latest ? ", latest" : "");
    if (!manifest) fmt::print("{}", prefixed("  ", manifest.error().message));
    if (manifest && !manifest->label.empty()) fmt::print("  {}\n", printable(manifest->label));
    if (stored.found.rejected) {
      fmt::print("  to have it offered again, delete {}\n",
                 quote(join_path(stored.found.directory, kRejectedName)));
    }
  }
}

}  // namespace

Result<int> checkpoints(const StoredOptions& options) {
  TRY_LET(versions, find_stored(options.directory));
  if (options.json) {
    Json list = Json::array();
    for (const StoredVersion& stored : versions) list.push_back(listing_of(stored));
    print_json({{"checkpoints", list}});
  } else if (versions.empty()) {
    fmt::print("no checkpoints\n");
  } else {
    print_listing(versions);
  }
  return 0;
}

}  // namespace cistern::bbctl

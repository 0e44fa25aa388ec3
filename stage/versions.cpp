#include "stage/versions.hpp"

#include <algorithm>
#include <functional>

#include "common/text.hpp"

namespace cistern::stage {

Async<Manifest> read_manifest(Tree& tree, const std::string& version_directory) {
  const std::string path = join_path(version_directory, kManifestName);
  CO_TRY_LET(text, co_await read_text(tree, path));
  auto manifest = parse_manifest(text);
  if (!manifest) co_return manifest.error().within(quote(path));
  co_return manifest;
}

Error overtaken() {
  return fail(EBUSY, "the checkpoint has been opened again elsewhere, and saved to from there");
}

Task<Version> read_version(Tree& tree, const std::string& directory) {
  Version version{.directory = directory};
  version.manifest = co_await read_manifest(tree, directory);
  const std::string damaged = join_path(directory, kDamagedName);
  const std::string rejected = join_path(directory, kRejectedName);
  version.damaged = static_cast<bool>(co_await tree.stat(damaged, Links::kKeep));
  version.rejected = static_cast<bool>(co_await tree.stat(rejected, Links::kKeep));
  co_return version;
}

Async<std::vector<Version>> list_versions(Tree& tree, const std::string& directory) {
  std::vector<Version> versions;
  const auto names = co_await tree.list(directory);
  if (names.code() == ENOENT) co_return versions;
  if (!names) co_return names.error();
  for (const std::string& name : *names) {
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    const std::string path = join_path(directory, name);
    Version version = co_await read_version(tree, path);
    if (!version.manifest) {
      const auto still_there = co_await tree.stat(version.directory, Links::kKeep);
      if (still_there.code() == ENOENT) continue;  // Retired since the listing.
    }
    versions.push_back(std::move(version));
  }
  sort_newest_first(versions);
  co_return versions;
}

void sort_newest_first(std::vector<Version>& versions) {
  std::ranges::stable_sort(versions, std::greater{}, [](const Version& version) {
    return version.manifest ? version.manifest->sequence : 0;
  });
}

}  // namespace cistern::stage

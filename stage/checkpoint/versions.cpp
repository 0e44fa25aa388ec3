#include "stage/checkpoint/versions.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "common/base/text.hpp"
#include "stage/temp_names.hpp"

namespace cistern::stage {

int64_t Version::number() const {
  return manifest ? manifest->version : std::strtoll(name_of(directory).c_str(), nullptr, 10);
}

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

Async<Manifest> read_manifest(ReadableTree& tree, const Location& version_directory) {
  co_await tree.revalidate(version_directory);  // A later save may have displaced the version.
  const Location path = join_path(version_directory, kManifestName);
  CO_TRY_LET(text, co_await read_text(tree, path));
  auto manifest = parse_manifest(text);
  if (!manifest) co_return manifest.error().within(quote(path));
  co_return manifest;
}

Error overtaken() {
  return fail(EBUSY, "the checkpoint has been opened again elsewhere, and saved to from there");
}

Async<uint32_t> first_free_displacement(ReadableTree& tree, const Location& version_directory) {
  for (uint32_t number = 1;; ++number) {
    const Location aside = displaced_name(version_directory, number);
    const auto taken = co_await tree.stat(aside, Links::kKeep);
    if (taken.code() == ENOENT) co_return number;
    if (!taken) co_return taken.error();
  }
}

Location displaced_name(const Location& version_directory, uint32_t number) {
  return version_directory.with_suffix(fmt::format(".displaced-{}", number));
}

Task<> undo_displacement(FileSystem& tree, const Location& directory) {
  const Location link = join_path(directory, kLatestName);
  const auto named = co_await tree.read_symlink(link);
  const auto reached = co_await tree.stat(link, Links::kFollow);
  if (!named || reached.code() != ENOENT) co_return;
  // Unless a temporary directory is waiting to take its place, the user removed the version.
  const auto names = co_await tree.list(directory);
  const auto is_temp_file = [](const std::string& name) {
    return name.starts_with(kTemporaryPrefix);
  };
  if (!names || std::ranges::none_of(*names, is_temp_file)) co_return;
  const Location missing = join_path(directory, *named);
  const auto number = co_await first_free_displacement(tree, missing);
  if (!number || *number == 1) co_return;
  const Location last = displaced_name(missing, *number - 1);
  std::ignore = co_await tree.rename(last, missing);
}

Task<Version> read_version(ReadableTree& tree, const Location& directory) {
  Version version{.directory = directory};
  version.manifest = co_await read_manifest(tree, directory);
  const Location damaged = join_path(directory, kDamagedName);
  const Location rejected = join_path(directory, kRejectedName);
  version.damaged = static_cast<bool>(co_await tree.stat(damaged, Links::kKeep));
  version.rejected = static_cast<bool>(co_await tree.stat(rejected, Links::kKeep));
  co_return version;
}

Async<std::vector<Version>> list_versions(ReadableTree& tree, const Location& directory) {
  std::vector<Version> versions;
  const auto names = co_await tree.list(directory);
  if (names.code() == ENOENT) co_return versions;
  if (!names) co_return names.error();
  for (const std::string& name : *names) {
    if (!is_number(name)) continue;
    const Location path = join_path(directory, name);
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

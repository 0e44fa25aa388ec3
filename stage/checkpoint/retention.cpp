#include "stage/checkpoint/retention.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "stage/checkpoint/object_versions.hpp"
#include "stage/checkpoint/publication.hpp"

namespace cistern::stage {
namespace {

using Warnings = std::vector<std::string>;

constexpr std::string_view kRetiredPrefix = ".cistern-retired-";
static_assert(kRetiredPrefix.starts_with(kTemporaryPrefix));
/// How many versions are never pruned: the newest, and one to fall back on.
constexpr uint32_t kSparedVersions = 2;

Async<> rename_away(FileSystem& tree, const Version& version) {
  // It is renamed before it is deleted, so that no version is ever seen in part.
  const Location to_delete =
      join_path(parent_of(version.directory),
                fmt::format("{}{}", kRetiredPrefix, version.manifest->sequence));
  co_return co_await tree.rename(version.directory, to_delete);
}

Async<> retire(const Backing& backing, const Version& version) {
  if (version.directory.in_object_store())
    co_return co_await withdraw_version(backing.of(version.directory), version.directory);
  FileSystem& tree = backing.files;
  CO_TRY_LET(info, co_await tree.stat(version.directory, Links::kKeep));
  if ((info.permissions & S_IWUSR) == 0) co_return kDone;  // Its owner wants it kept.
  CO_TRY(co_await unpublish(tree, version));
  co_return co_await rename_away(tree, version);
}

/// A save that has a label replaces the one with the same label and version.
Async<> retire_displaced(const Backing& backing, const Location& directory,
                         const Manifest& manifest) {
  Tree& tree = backing.of(directory);
  const Location target = join_path(directory, std::to_string(manifest.version));
  CO_TRY_LET(free, co_await first_free_displacement(tree, target));
  for (uint32_t number = free - 1; number > 0; --number) {
    const Location aside = displaced_name(target, number);
    const Version old = co_await read_version(tree, aside);
    if (old.manifest && old.manifest->label == manifest.label)
      CO_TRY(co_await retire(backing, old));
  }
  co_return kDone;
}

/// Publishes each version's names. With `prune`, it also retires the versions that have lost all
/// their published names, or else deleting or overwriting those would never free any space.
Task<Warnings> publish_all(const Backing& backing, std::span<const Version> versions, bool prune) {
  Warnings warnings;
  Publisher publisher(backing.files);
  uint32_t newer = 0;
  for (const Version& version : versions) {
    const auto named = co_await publisher.publish(version);
    Status settled = status_of(named);
    if (prune && named && !*named && newer >= kSparedVersions && !version.rejected)
      settled = co_await retire(backing, version);
    if (!settled) warnings.push_back(settled.error().message);
    if (version.is_unmarked()) ++newer;
  }
  co_return warnings;
}

/// Retires all but the newest `keep` versions. It spares the one whose sequence is `fresh`, which
/// has just been written: after a late drain that may be beyond `keep` at once, but it alone is
/// known to be intact.
Task<Warnings> apply_retention(const Backing& backing, std::span<const Version> versions,
                               uint64_t fresh, uint32_t keep) {
  Warnings warnings;
  uint32_t kept = 0;
  for (const Version& version : versions) {
    if (kept < keep) {
      if (version.is_unmarked()) ++kept;
    } else if (!version.rejected && version.manifest->sequence != fresh) {
      const Status retired = co_await retire(backing, version);
      if (!retired) warnings.push_back("an old version stays: " + retired.error().message);
    }
  }
  co_return warnings;
}

/// Points `latest` at a version. `temp_name` is an unused path on the same file system.
Async<> name_latest(const Backing& backing, const Location& version_directory,
                    const Location& temp_name) {
  const Location directory = parent_of(version_directory);
  const Location latest = join_path(directory, kLatestName);
  const std::string name = name_of(version_directory);
  if (directory.in_object_store()) co_return co_await put_text(backing.of(latest), latest, name);
  FileSystem& tree = backing.files;
  CO_TRY(co_await tree.make_symlink(name, temp_name));
  CO_TRY(co_await tree.rename(temp_name, latest));
  co_return co_await tree.sync_directory(directory);
}

}  // namespace

Async<Warnings> update_directory(const Backing& backing, const Location& directory,
                                 const Manifest& manifest, const Location& temp_name,
                                 std::optional<uint32_t> keep) {
  Tree& tree = backing.of(directory);
  CO_TRY(co_await tree.sync_directory(directory));
  // Only a version whose manifest has this checkpoint's name is ever named latest, or retired.
  auto listing =
      (directory.in_object_store() ? list_object_versions : list_versions)(tree, directory);
  CO_TRY_LET(versions, co_await listing);
  std::erase_if(versions, [&](const Version& version) {
    return !version.manifest || version.manifest->name != manifest.name;
  });
  if (versions.empty() || versions.front().manifest->sequence < manifest.sequence) {
    co_return fail(EIO, "{} does not hold what was put there", quote(directory));
  }
  if (const auto newest = std::ranges::find_if(versions, &Version::is_unmarked);
      newest != versions.end()) {
    CO_TRY(co_await name_latest(backing, newest->directory, temp_name));
  }
  Warnings warnings = co_await publish_all(backing, versions, keep == kKeepAll);
  if (!keep || !warnings.empty()) co_return warnings;
  warnings = co_await apply_retention(backing, versions, manifest.sequence, *keep);
  if (manifest.label.empty()) co_return warnings;
  const Status replaced = co_await retire_displaced(backing, directory, manifest);
  if (!replaced) warnings.push_back("an old version stays: " + replaced.error().message);
  co_return warnings;
}

Async<> publish_names(BackingFileSystem& files, const Location& directory) {
  const Backing backing{files};
  CO_TRY_LET(versions, co_await list_versions(files, directory));
  std::erase_if(versions, [](const Version& version) { return !version.manifest; });
  const Warnings warnings = co_await publish_all(backing, versions, false);
  if (warnings.empty()) co_return kDone;
  co_return Error{EIO, warnings.front()};
}

Async<> remove_version(BackingFileSystem& files, const Version& version) {
  const Backing backing{files};
  const Location directory = parent_of(version.directory);
  const Location latest = join_path(directory, kLatestName);
  const Location temp_name = join_path(directory, fmt::format("{}latest", kTemporaryPrefix));
  CO_TRY(co_await rename_away(files, version));
  CO_TRY_LET(versions, co_await list_versions(files, directory));
  const auto newest = std::ranges::find_if(versions, &Version::is_unmarked);
  if (newest == versions.end()) {
    CO_TRY(co_await remove_all(files, latest));
  } else {
    CO_TRY(co_await name_latest(backing, newest->directory, temp_name));
  }
  co_return co_await remove_retired(files, directory);
}

Async<> remove_retired(Tree& backing, const Location& directory) {
  CO_TRY_LET(names, co_await backing.list(directory));
  Status outcome = kDone;
  for (const std::string& name : names) {
    if (!name.starts_with(kRetiredPrefix)) continue;
    const Status removed = co_await remove_all(backing, join_path(directory, name));
    if (!removed) outcome = removed.error().within("an old version stays");
  }
  co_return outcome;
}

Async<> remove_retired(const Context& context, const Location& directory) {
  Tree& backing = context.trees.of(directory);
  if (!directory.in_object_store()) co_return co_await remove_retired(backing, directory);
  const Status cleared = co_await clear_partial(context, directory, false);
  co_return cleared ? cleared : cleared.error().within("an old version stays");
}

}  // namespace cistern::stage

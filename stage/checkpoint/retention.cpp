#include "stage/checkpoint/retention.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/plan/object_path.hpp"
#include "stage/checkpoint/object_versions.hpp"
#include "stage/checkpoint/publication.hpp"

namespace cistern::stage {
namespace {

using Warnings = std::vector<std::string>;

constexpr std::string_view kRetiredPrefix = ".cistern-retired-";
static_assert(kRetiredPrefix.starts_with(kScratchPrefix));
/// The newest, and one to fall back on.
constexpr uint32_t kSparedVersions = 2;

Async<> rename_away(Tree& tree, const Version& version) {
  // So that no version is ever seen in part.
  const std::string doomed =
      join_path(parent_of(version.directory),
                fmt::format("{}{}", kRetiredPrefix, version.manifest->sequence));
  co_return co_await tree.rename(version.directory, doomed);
}

Async<> retire(Tree& tree, const Version& version) {
  if (is_object_path(version.directory))
    co_return co_await withdraw_version(tree, version.directory);
  CO_TRY_LET(info, co_await tree.stat(version.directory, Links::kKeep));
  if ((info.permissions & S_IWUSR) == 0) co_return kDone;  // Its owner wants it kept.
  CO_TRY(co_await unpublish(tree, version));
  co_return co_await rename_away(tree, version);
}

/// A save that has a label replaces the one with the same label and version.
Async<> retire_displaced(Tree& tree, const std::string& directory, const Manifest& manifest) {
  const std::string target = join_path(directory, std::to_string(manifest.version));
  CO_TRY_LET(free, co_await first_free_displacement(tree, target));
  for (uint32_t number = free - 1; number > 0; --number) {
    const std::string aside = displaced_name(target, number);
    const Version old = co_await read_version(tree, aside);
    if (old.manifest && old.manifest->label == manifest.label) CO_TRY(co_await retire(tree, old));
  }
  co_return kDone;
}

/// With `prune`, it retires the versions whose files have lost all their published names, or else
/// deleting or overwriting those would never free any space.
Task<Warnings> publish_all(Tree& tree, std::span<const Version> versions, bool prune) {
  Warnings warnings;
  Publisher publisher(tree);
  uint32_t newer = 0;
  for (const Version& version : versions) {
    const auto named = co_await publisher.publish(version);
    Status settled = status_of(named);
    if (prune && named && !*named && newer >= kSparedVersions && !version.rejected)
      settled = co_await retire(tree, version);
    if (!settled) warnings.push_back(settled.error().message);
    if (version.is_unmarked()) ++newer;
  }
  co_return warnings;
}

/// `fresh` has just been written. A late drain's may be beyond `keep` at once, but it alone is
/// known to be intact.
Task<Warnings> apply_retention(Tree& tree, std::span<const Version> versions, uint64_t fresh,
                               uint32_t keep) {
  Warnings warnings;
  uint32_t kept = 0;
  for (const Version& version : versions) {
    if (kept < keep) {
      if (version.is_unmarked()) ++kept;
    } else if (!version.rejected && version.manifest->sequence != fresh) {
      const Status retired = co_await retire(tree, version);
      if (!retired) warnings.push_back("an old version stays: " + retired.error().message);
    }
  }
  co_return warnings;
}

/// `spare` is a free name on the same file system.
Async<> name_latest(Tree& tree, const std::string& version_directory, const std::string& spare) {
  const std::string directory = parent_of(version_directory);
  const std::string latest = join_path(directory, kLatestName);
  const std::string name = name_of(version_directory);
  if (is_object_path(directory)) co_return co_await put_text(tree, latest, name);
  CO_TRY(co_await tree.make_symlink(name, spare));
  CO_TRY(co_await tree.rename(spare, latest));
  co_return co_await tree.sync_directory(directory);
}

}  // namespace

Async<Warnings> settle_directory(Tree& tree, const std::string& directory, const Manifest& manifest,
                                 const std::string& spare, std::optional<uint32_t> keep) {
  CO_TRY(co_await tree.sync_directory(directory));
  // Only what carries our manifest is ever named latest, or retired.
  auto listing =
      (is_object_path(directory) ? list_object_versions : list_versions)(tree, directory);
  CO_TRY_LET(versions, co_await listing);
  std::erase_if(versions, [&](const Version& version) {
    return !version.manifest || version.manifest->name != manifest.name;
  });
  if (versions.empty() || versions.front().manifest->sequence < manifest.sequence) {
    co_return fail(EIO, "{} does not hold what was put there", quote(directory));
  }
  if (const auto newest = std::ranges::find_if(versions, &Version::is_unmarked);
      newest != versions.end()) {
    CO_TRY(co_await name_latest(tree, newest->directory, spare));
  }
  Warnings warnings = co_await publish_all(tree, versions, keep == kKeepAll);
  if (!keep || !warnings.empty()) co_return warnings;
  warnings = co_await apply_retention(tree, versions, manifest.sequence, *keep);
  if (manifest.label.empty()) co_return warnings;
  const Status replaced = co_await retire_displaced(tree, directory, manifest);
  if (!replaced) warnings.push_back("an old version stays: " + replaced.error().message);
  co_return warnings;
}

Async<> publish_names(Tree& backing, const std::string& directory) {
  CO_TRY_LET(versions, co_await list_versions(backing, directory));
  std::erase_if(versions, [](const Version& version) { return !version.manifest; });
  const Warnings warnings = co_await publish_all(backing, versions, false);
  if (warnings.empty()) co_return kDone;
  co_return Error{EIO, warnings.front()};
}

Async<> remove_version(Tree& backing, const Version& version) {
  const std::string directory = parent_of(version.directory);
  const std::string latest = join_path(directory, kLatestName);
  const std::string spare = join_path(directory, fmt::format("{}latest", kScratchPrefix));
  CO_TRY(co_await rename_away(backing, version));
  CO_TRY_LET(versions, co_await list_versions(backing, directory));
  const auto newest = std::ranges::find_if(versions, &Version::is_unmarked);
  if (newest == versions.end()) {
    CO_TRY(co_await remove_all(backing, latest));
  } else {
    CO_TRY(co_await name_latest(backing, newest->directory, spare));
  }
  co_return co_await remove_retired(backing, directory);
}

Async<> remove_retired(Tree& backing, const std::string& directory) {
  CO_TRY_LET(names, co_await backing.list(directory));
  Status outcome = kDone;
  for (const std::string& name : names) {
    if (!name.starts_with(kRetiredPrefix)) continue;
    const Status removed = co_await remove_all(backing, join_path(directory, name));
    if (!removed) outcome = removed.error().within("an old version stays");
  }
  co_return outcome;
}

Async<> remove_retired(const Context& context, const std::string& directory) {
  Tree& backing = context.trees.of(directory);
  if (!is_object_path(directory)) co_return co_await remove_retired(backing, directory);
  const Status cleared = co_await clear_partial(context, directory, false);
  co_return cleared ? cleared : cleared.error().within("an old version stays");
}

}  // namespace cistern::stage

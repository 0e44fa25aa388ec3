#include "stage/checkpoint_drain.hpp"

#include <sys/stat.h>

#include "common/text.hpp"
#include "stage/versions.hpp"

namespace cistern::stage {
namespace {

constexpr std::string_view kRetiredPrefix = ".cistern-retired-";

/// The name of whatever is on its way into a checkpoint's directory.
std::string scratch_in(const std::string& directory, const Context& context) {
  return join_path(directory, fmt::format(".cistern-{}", context.tag));
}

/// Of two saves with one version number, the older is kept under a name that is never restored or
/// retired.
Async<> move_aside(Tree& tree, const std::string& path, const std::string& contested) {
  for (uint32_t copy = 1;; ++copy) {
    const std::string aside = fmt::format("{}.displaced-{}", contested, copy);
    const auto taken = co_await tree.stat(aside, Links::kKeep);
    if (taken.code() == ENOENT) co_return co_await tree.rename(path, aside);
    if (!taken) co_return taken.error();
  }
}

Async<> copy_into_place(const Context& context, const std::string& source, const Manifest& manifest,
                        const std::string& directory) {
  Tree& backing = context.trees.backing;
  const std::string target = join_path(directory, std::to_string(manifest.version));
  const std::string scratch = scratch_in(directory, context);
  const auto rival = co_await read_manifest(backing, target);
  if (rival && format_manifest(*rival) == format_manifest(manifest)) co_return kDone;

  const Outcome copied = co_await transfer(context, source, scratch);
  if (!copied.failure.empty()) {
    std::ignore = co_await remove_all(backing, scratch);
    co_return Error{EIO, std::string(split(copied.failure, '\n').front())};
  }
  // A drain that is retried late may find that a later job has saved this version again.
  if (rival && rival->sequence > manifest.sequence) {
    co_return co_await move_aside(backing, scratch, target);
  }
  const auto existing = co_await backing.stat(target, Links::kKeep);
  if (existing) CO_TRY(co_await move_aside(backing, target, target));
  co_return co_await backing.rename(scratch, target);
}

Async<> retire(Tree& tree, const Version& version) {
  CO_TRY_LET(info, co_await tree.stat(version.directory, Links::kKeep));
  if ((info.permissions & S_IWUSR) == 0) co_return kDone;  // Its owner wants it kept.
  // Renamed first, so that no version is ever seen in part.
  const std::string doomed =
      join_path(parent_of(version.directory),
                fmt::format("{}{}", kRetiredPrefix, version.manifest->sequence));
  CO_TRY(co_await tree.rename(version.directory, doomed));
  co_return co_await remove_all(tree, doomed);
}

/// Finishes the work of a drain that was interrupted.
Task<> remove_retired(Tree& tree, const std::string& directory) {
  const auto names = co_await tree.list(directory);
  if (!names) co_return;
  for (const std::string& name : *names) {
    if (!name.starts_with(kRetiredPrefix)) continue;
    std::ignore = co_await remove_all(tree, join_path(directory, name));
  }
}

}  // namespace

Async<std::vector<std::string>> drain_version(const Context& context, const std::string& source,
                                              const std::string& directory, uint32_t keep) {
  Tree& backing = context.trees.backing;
  const std::string scratch = scratch_in(directory, context);
  CO_TRY_LET(manifest, co_await read_manifest(context.trees.buffer, source));
  CO_TRY(co_await make_directories(backing, directory));
  CO_TRY(co_await remove_all(backing, scratch));
  CO_TRY(co_await copy_into_place(context, source, manifest, directory));
  CO_TRY(co_await backing.sync_directory(directory));

  // Only what carries our manifest is ever named latest, or retired.
  CO_TRY_LET(versions, co_await list_versions(backing, directory));
  std::erase_if(versions, [&](const Version& version) {
    return !version.manifest || version.manifest->name != manifest.name;
  });
  if (versions.empty() || versions.front().manifest->sequence < manifest.sequence) {
    co_return fail(EIO, "{} does not hold what was put there", quote(directory));
  }
  CO_TRY(co_await backing.make_symlink(name_of(versions.front().directory), scratch));
  CO_TRY(co_await backing.rename(scratch, join_path(directory, "latest")));
  CO_TRY(co_await backing.sync_directory(directory));

  co_await remove_retired(backing, directory);
  std::vector<std::string> warnings;
  for (; versions.size() > keep; versions.pop_back()) {
    // A late drain's version may be beyond `keep` at once, but it alone is known to be intact.
    if (versions.back().manifest->sequence == manifest.sequence) continue;
    const Status retired = co_await retire(backing, versions.back());
    if (!retired) warnings.push_back("an old version stays: " + retired.error().message);
  }
  co_return warnings;
}

}  // namespace cistern::stage

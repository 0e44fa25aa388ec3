#include "stage/checkpoint_drain.hpp"

#include "common/text.hpp"
#include "stage/versions.hpp"

namespace cistern::stage {
namespace {

/// The name of whatever is on its way into or out of a checkpoint's directory.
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

}  // namespace

Async<> drain_version(const Context& context, const std::string& source,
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

  for (; versions.size() > keep; versions.pop_back()) {
    // Renamed first, so that no version is ever seen in part.
    CO_TRY(co_await backing.rename(versions.back().directory, scratch));
    CO_TRY(co_await remove_all(backing, scratch));
  }
  co_return kDone;
}

}  // namespace cistern::stage

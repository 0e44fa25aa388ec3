#include "stage/checkpoint/drain.hpp"

#include "common/base/text.hpp"
#include "common/encoding/wire.hpp"
#include "stage/checkpoint/object_versions.hpp"
#include "stage/checkpoint/pending_version.hpp"
#include "stage/checkpoint/retention.hpp"

namespace cistern::stage {
namespace {

using Warnings = std::vector<std::string>;

Async<> move_into_place(FileSystem& tree, const Location& temp_directory, const Manifest& manifest,
                        const Location& target) {
  const auto existing = co_await tree.stat(target, Links::kKeep);
  if (!existing) co_return co_await tree.rename(temp_directory, target);
  CO_TRY_LET(number, co_await first_free_displacement(tree, target));
  const Location aside = displaced_name(target, number);
  const auto present = co_await read_manifest(tree, target);
  CO_TRY(co_await tree.rename(temp_directory, aside));
  // A drain that is retried late may find that a later job has saved this version again.
  if (present && present->sequence > manifest.sequence) co_return kDone;
  const Status swapped = co_await tree.exchange(aside, target);
  if (swapped) co_return kDone;
  // Without an exchange, the version is missing between the last two renames. undo_displacement
  // repairs a crash there.
  CO_TRY(co_await tree.rename(aside, temp_directory));
  CO_TRY(co_await tree.rename(target, aside));
  co_return co_await tree.rename(temp_directory, target);
}

/// Returns the name of a file that was changed after its checksums were taken, or an empty string.
Task<std::string> find_changed(ReadableTree& buffer, const Location& source,
                               const Manifest& manifest) {
  for (const ManifestFile& file : manifest.files) {
    const Location path = join_path(source, file.name);
    const auto info = co_await buffer.stat(path, Links::kKeep);
    if (info ? info->origin != kChecksummed : info.code() == ENOENT) co_return file.name;
  }
  co_return "";
}

std::string scratch_prefix(const Context& context) {
  return fmt::format("{}{}.", kTemporaryPrefix, context.options.tag);
}

/// No name is used twice, since another node's client may take it for what it named before.
Location new_scratch(const Context& context, const Location& directory) {
  return join_path(directory, scratch_prefix(context) + unique_suffix());
}

/// Removes what this job's earlier drains have left.
Async<> clear_scratch(const Context& context, const Location& directory) {
  Tree& backing = context.trees.of(directory);
  CO_TRY_LET(names, co_await backing.list(directory));
  for (const std::string& name : names) {
    const Location path = join_path(directory, name);
    if (name.starts_with(scratch_prefix(context))) CO_TRY(co_await remove_all(backing, path));
  }
  co_return kDone;
}

Async<> copy_whole(const Context& context, const Location& source, const Manifest& manifest,
                   const Location& scratch) {
  const Staging version{.source = source, .destination = scratch};
  CO_TRY(co_await transfer_whole(context, version));
  // A version that has been changed is drained as it is, and retires no other.
  const std::string changed = co_await find_changed(context.trees.buffer(), source, manifest);
  if (!changed.empty()) co_return kDone;
  co_return co_await check_whole(context.trees.of(scratch), scratch, manifest);
}

Async<> copy_into_place(const Context& context, const Location& source, const Manifest& manifest,
                        const Location& target) {
  FileSystem& backing = context.trees.backing().files;
  const Location directory = parent_of(target);
  co_await undo_displacement(backing, directory);
  CO_TRY(co_await clear_scratch(context, directory));

  const auto there = co_await read_manifest(backing, target);
  if (there && wire::encode(*there) == wire::encode(manifest)) co_return kDone;
  const Location scratch = new_scratch(context, directory);
  const Status copied = co_await copy_whole(context, source, manifest, scratch);
  if (!copied) {
    std::ignore = co_await remove_all(backing, scratch);
    co_return copied;
  }
  co_return co_await move_into_place(backing, scratch, manifest, target);
}

}  // namespace

Async<> check_whole(ReadableTree& tree, const Location& directory, const Manifest& manifest) {
  for (const ManifestFile& file : manifest.files) {
    const Location path = join_path(directory, file.name);
    CO_TRY_LET(found, co_await tree.stat(path, Links::kKeep));
    if (found.size == file.size) continue;
    co_return fail(EIO, "{} has {} bytes, of the {} that were written", quote(path), found.size,
                   file.size);
  }
  co_return kDone;
}

Async<Warnings> drain_version(const Context& context, const Location& source,
                              const Location& directory, uint32_t keep) {
  const Backing& backing = context.trees.backing();
  const Location temp_name = new_scratch(context, directory);
  CO_TRY_LET(manifest, co_await read_manifest(context.trees.buffer(), source));
  const Location target = join_path(directory, std::to_string(manifest.version));
  CO_TRY(co_await make_directories(backing.of(directory), directory));
  if (directory.in_object_store()) {
    CO_TRY(co_await upload_version(context, source, manifest, directory));
  } else {
    CO_TRY(co_await copy_into_place(context, source, manifest, target));
  }
  const std::string changed = co_await find_changed(context.trees.buffer(), source, manifest);
  if (changed.empty())
    co_return co_await update_directory(backing, directory, manifest, temp_name, keep);

  CO_TRY(co_await update_directory(backing, directory, manifest, temp_name, std::nullopt));
  Warnings warnings{
      fmt::format("{} of {} was changed after its save, so no older version was retired",
                  quote(changed), quote(target))};
  co_return warnings;
}

Async<Warnings> publish_version(BackingFileSystem& files, const Location& temp_directory,
                                const Manifest& manifest, const Location& directory,
                                uint32_t keep) {
  const Location target = join_path(directory, std::to_string(manifest.version));
  CO_TRY(co_await move_into_place(files, temp_directory, manifest, target));
  const Backing backing{files};
  co_return co_await update_directory(backing, directory, manifest, temp_directory, keep);
}

}  // namespace cistern::stage

#include "stage/checkpoint/object_versions.hpp"

#include <algorithm>

#include "common/async/sync.hpp"
#include "common/base/text.hpp"
#include "stage/checkpoint/pending_version.hpp"

namespace cistern::stage {
namespace {

constexpr std::string_view kPartialPrefix = ".cistern-partial-";
constexpr std::string_view kAgain = ".again-";
/// The text of a retired version's marker. Any other marker holds the tag of the uploading job.
constexpr const char* kRetired = "retired";
constexpr size_t kConcurrentRemovals = 16;

bool is_version_name(std::string_view name) {
  const size_t again = name.find(kAgain);
  return is_number(name.substr(0, again)) &&
         (again == std::string_view::npos || is_number(name.substr(again + kAgain.size())));
}

Location partial_marker(const Location& version_directory) {
  return join_path(parent_of(version_directory),
                   fmt::format("{}{}", kPartialPrefix, name_of(version_directory)));
}

bool has_name(std::span<const std::string> sorted, const std::string& name) {
  return std::ranges::binary_search(sorted, name);
}

Task<> remove_noting(Tree& tree, Location path, Status& outcome,
                     [[maybe_unused]] Semaphore::Permit permit) {
  const Status removed = co_await tree.remove(path);
  if (!removed) outcome = removed;
}

Async<> remove_prefix(Clock& clock, Tree& tree, const Location& directory) {
  CO_TRY_LET(listing, co_await tree.scan(directory));
  for (bool first = true;; first = false) {
    CO_TRY_LET(page, co_await listing->next());
    const Location marker = join_path(directory, "");  // Only an empty directory has one.
    if (page.empty() && first) co_return co_await tree.remove(marker);
    if (page.empty()) co_return kDone;
    Status outcome = kDone;
    Semaphore room(clock, kConcurrentRemovals);
    Gate removals(clock);
    for (const Entry& entry : page) {
      const Location path = join_path(directory, entry.name);
      if (entry.info && entry.info->kind == Kind::kDirectory) {
        const Status removed = co_await remove_prefix(clock, tree, path);
        if (!removed) outcome = removed;
      } else {
        Semaphore::Permit permit = co_await room.acquire();
        removals.spawn(remove_noting(tree, path, outcome, std::move(permit)));
      }
    }
    co_await removals.join();
    CO_TRY(outcome);
  }
}

Async<> upload_files(const Context& context, const Location& source, const Manifest& manifest,
                     const Location& target) {
  Tree& tree = context.trees.of(target);
  const Staging files{.source = source,
                      .destination = target,
                      .patterns = {.exclude = {join_path("/", kManifestName)}}};
  CO_TRY(co_await transfer_whole(context, files));
  CO_TRY(co_await check_presence(tree, target, manifest.files));
  const Location path = join_path(target, kManifestName);
  const std::string text = format_manifest(manifest);
  co_return co_await put_text(tree, path, text);
}

}  // namespace

Async<std::vector<Version>> list_object_versions(ReadableTree& tree, const Location& directory) {
  std::vector<Version> versions;
  CO_TRY_LET(names, co_await tree.list(directory));
  for (const std::string& name : names) {
    if (!is_version_name(name)) continue;
    Version version{.directory = join_path(directory, name)};
    CO_TRY_LET(files, co_await tree.list(version.directory));
    version.manifest = co_await read_manifest(tree, version.directory);
    const bool partial =
        files.empty() || has_name(names, name_of(partial_marker(version.directory)));
    if (version.manifest.code() == ENOENT && partial) continue;
    version.damaged = has_name(files, kDamagedName);
    version.rejected = has_name(files, kRejectedName);
    versions.push_back(std::move(version));
  }
  sort_newest_first(versions);
  co_return versions;
}

Async<> upload_version(const Context& context, const Location& source, const Manifest& manifest,
                       const Location& directory) {
  Tree& tree = context.trees.of(directory);
  // An upload that cannot be cleared only takes up a name, and is reported after the drain.
  std::ignore = co_await clear_partial(context, directory, context.has_lock);
  CO_TRY_LET(names, co_await tree.list(directory));
  std::string name = std::to_string(manifest.version);
  for (uint32_t again = 1;
       has_name(names, name) || has_name(names, std::string(kPartialPrefix) + name); ++again) {
    const Location taken = join_path(directory, name);
    const auto there = co_await read_manifest(tree, taken);
    if (there && format_manifest(*there) == format_manifest(manifest)) co_return kDone;
    name = fmt::format("{}{}{}", manifest.version, kAgain, again);
  }
  const Location target = join_path(directory, name);
  const Location marker = partial_marker(target);
  CO_TRY(co_await put_text(tree, marker, context.options.tag));
  const Status uploaded = co_await upload_files(context, source, manifest, target);
  std::ignore = co_await clear_partial(context, directory, false);
  co_return uploaded;
}

Async<> withdraw_version(Tree& tree, const Location& version_directory) {
  const Location marker = partial_marker(version_directory);
  const std::string text = kRetired;
  CO_TRY(co_await put_text(tree, marker, text));
  const Location manifest = join_path(version_directory, kManifestName);
  co_return co_await tree.remove(manifest);
}

Async<> clear_partial(const Context& context, const Location& directory, bool others_too) {
  Tree& tree = context.trees.of(directory);
  CO_TRY_LET(names, co_await tree.list(directory));
  for (const std::string& name : names) {
    if (!name.starts_with(kPartialPrefix)) continue;
    const std::string version_name = name.substr(kPartialPrefix.size());
    if (!is_version_name(version_name)) continue;
    const Location marker = join_path(directory, name);
    CO_TRY_LET(marker_text, co_await read_text(tree, marker));
    if (!others_too && marker_text != context.options.tag && marker_text != kRetired) continue;
    const Location version = join_path(directory, version_name);
    const Location manifest = join_path(version, kManifestName);
    const auto whole = co_await tree.stat(manifest, Links::kKeep);
    if (!whole && whole.code() != ENOENT) co_return whole.error();
    if (!whole) CO_TRY(co_await remove_prefix(context.clock, tree, version));
    CO_TRY(co_await tree.remove(marker));
  }
  co_return kDone;
}

Async<> put_text(Tree& tree, const Location& path, const std::string& text) {
  const timespec now{std::time(nullptr), 0};
  const Info info{Kind::kFile, 0644, text.size(), to_nanoseconds(now)};
  Payload payload{{path, path, info}, copy_of(bytes_of(text))};
  const CopyOptions options;
  co_await tree.receiver().store(std::span(&payload, 1), options);
  co_return payload.outcome;
}

}  // namespace cistern::stage

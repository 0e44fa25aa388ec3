#include "stage/copy/directories.hpp"

#include "common/base/text.hpp"

namespace cistern::stage {
namespace {

/// Returns the umask of something in `directory` or else in the first directories under it.
Task<std::optional<uint16_t>> find_umask(ReadableTree& tree, const Location& directory,
                                         int& directories_left) {
  if (--directories_left < 0) co_return std::nullopt;
  const auto listing = co_await tree.scan(directory);
  if (!listing) co_return std::nullopt;
  const auto page = co_await (*listing)->next();
  if (!page) co_return std::nullopt;
  for (const Entry& entry : *page) {
    if (entry.info && entry.info->creation.umask) co_return entry.info->creation.umask;
  }
  for (const Entry& entry : *page) {
    if (!entry.info || entry.info->kind != Kind::kDirectory) continue;
    const Location below = join_path(directory, entry.name);
    const auto umask = co_await find_umask(tree, below, directories_left);
    if (umask) co_return umask;
  }
  co_return std::nullopt;
}

}  // namespace

Info opened_to_owner(Info directory) {
  directory.permissions |= S_IRWXU;
  return directory;
}

Task<std::optional<Info>> grant_owner_access(Tree& tree, const Location& path) {
  const auto found = co_await tree.stat(path, Links::kFollow);
  if (!found || found->kind != Kind::kDirectory || is_open_to_owner(*found)) co_return std::nullopt;
  const Info open = opened_to_owner(*found);
  std::ignore = co_await tree.set_directory_attributes(path, open);  // The copy reports errors.
  co_return *found;
}

Async<> restore_permissions(Tree& tree, const Location& path, const Info& before) {
  CO_TRY_LET(now, co_await tree.stat(path, Links::kFollow));
  now.permissions = before.permissions;
  co_return co_await tree.set_directory_attributes(path, now);
}

Task<Info> with_umask(ReadableTree& tree, const Location& source, Info found) {
  CreationMode& creation = found.creation;
  if (creation.umask || found.kind != Kind::kDirectory || !source.in_buffer()) co_return found;
  int directories_left = 16;
  creation.umask = co_await find_umask(tree, source, directories_left);
  if (creation.umask && creation.requested != 0)
    found.permissions = creation.requested & ~uint32_t{*creation.umask};
  co_return found;
}

}  // namespace cistern::stage

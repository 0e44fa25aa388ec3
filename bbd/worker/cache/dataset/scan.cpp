// Implements scan(), which makes the index of a tree. See index.hpp.
#include <algorithm>
#include <deque>
#include <set>

#include "bbd/worker/cache/dataset/index.hpp"
#include "common/async/sync.hpp"
#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/encoding/wire.hpp"
#include "stage/copy/link_targets.hpp"

namespace cistern::dataset {
namespace {

constexpr size_t kDirectoriesAtOnce = 16;
/// How many links to directories are followed along one path. The limit ends a cycle of links.
constexpr size_t kMaxFollows = 2;

/// The listing of one directory. `found` has its entries, with a text of their own. Its digest
/// covers their inode numbers, which tell apart files that were made in the same tick of the file
/// system's clock. On Lustre that tick is a second.
struct Entries {
  ItemId directory = 0;
  /// How deep the directory is below the top, or below the last link that was followed.
  size_t depth = 0;
  /// How many links were followed on the way to the directory.
  size_t follows = 0;
  /// The names of the links to directories that were followed in it.
  std::set<std::string> followed{};
  Index found{};
  Status outcome = kDone;
};

Item item_for(const stage::Info& info) {
  constexpr std::array<uint32_t, 3> kTypes{S_IFREG, S_IFDIR, S_IFLNK};
  return {.size = info.kind == stage::Kind::kFile ? info.size : 0,
          .mtime_ns = info.mtime_ns,
          .version = info.kind == stage::Kind::kFile ? info.exact_version() : 0,
          .mode = kTypes.at(raw(info.kind)) | info.permissions};
}

Error too_many_names() { return fail(EOVERFLOW, "it has over 4 GiB of names; divide it"); }

/// Returns the target to record for a link. The dataset is mounted at another path, where a
/// relative link that leaves it would lead nowhere. So `info` is replaced by that of what such a
/// link names. Where following it could go on for ever, it becomes an absolute link instead.
Async<std::string> resolve_link(stage::ReadableTree& tree, const Location& path, Entries& entries,
                                stage::Info& info) {
  CO_TRY_LET(target, co_await tree.read_symlink(path));
  if (path.in_buffer() || !stage::leaves_tree(target, entries.depth)) co_return target;
  const auto named = co_await tree.stat(path, stage::Links::kFollow);
  if (!named) co_return target;
  if (named->kind == stage::Kind::kDirectory) {
    const Location parent = parent_of(path);
    const Location here = co_await tree.real_path(parent);
    const Location real = co_await tree.real_path(path);
    if (is_within(here, real) || entries.follows == kMaxFollows) co_return real.text();
    entries.followed.insert(name_of(path));
  }
  info = *named;
  co_return target;
}

Async<> list_into(stage::ReadableTree& tree, const Location& directory, Entries& entries) {
  Index& found = entries.found;
  CO_TRY_LET(listing, co_await tree.scan(directory));
  for (;;) {
    CO_TRY_LET(page, co_await listing->next());
    if (page.empty()) break;
    for (stage::Entry& entry : page) {
      CO_TRY(entry.info);
      Result<std::string> target;
      if (entry.info->kind == stage::Kind::kSymlink) {
        const Location path = join_path(directory, entry.name);
        target = co_await resolve_link(tree, path, entries, *entry.info);
        CO_TRY(target);
      }
      if (entry.info->kind == stage::Kind::kOther) continue;
      if (found.text.size() > UINT32_MAX) co_return too_many_names();
      Item item = item_for(*entry.info);
      item.name = static_cast<uint32_t>(found.text.size());
      found.text.append(entry.name).push_back('\0');
      if (S_ISLNK(item.mode)) {
        item.size = target->size();
        found.text.append(*target).push_back('\0');
      }
      found.items.push_back(item);
      found.digest += fingerprint(fmt::format("{}/{}", entry.info->inode, entry.name));
    }
  }
  std::ranges::sort(found.items, {},
                    [&](const Item& item) { return std::string_view(&found.text[item.name]); });
  co_return kDone;
}

Task<> list(stage::ReadableTree& tree, Location directory, Entries& entries) {
  entries.outcome = co_await list_into(tree, directory, entries);
}

/// Appends a listing to the index, and queues its subdirectories in `unlisted`. The text is laid
/// out afresh in sorted order, since storage lists a directory in no set order.
Status add(Index& index, const Entries& entries, std::deque<Entries>& unlisted) {
  TRY(entries.outcome);
  const Index& found = entries.found;
  if (index.text.size() + found.text.size() > UINT32_MAX) return too_many_names();
  index.items[entries.directory].first = static_cast<ItemId>(index.items.size());
  index.items[entries.directory].size = found.items.size();
  index.digest += found.digest;
  for (ItemId id = 0; id < found.items.size(); ++id) {
    Item item = found.items[id];
    item.start = index.pack_bytes();
    item.name = static_cast<uint32_t>(index.text.size());
    item.parent = entries.directory;
    index.text.append(found.name(id)).push_back('\0');
    if (S_ISLNK(item.mode)) index.text.append(found.target(id)).push_back('\0');
    if (S_ISDIR(item.mode)) {
      const bool followed = entries.followed.contains(found.name(id));
      unlisted.push_back({static_cast<ItemId>(index.items.size()), followed ? 0 : entries.depth + 1,
                          entries.follows + (followed ? 1 : 0)});
    }
    index.items.push_back(item);
  }
  return kDone;
}

/// Directories' times are left out. S3 has none, and they change even when a name is only created
/// and removed again.
uint64_t digest_of(const Index& index) {
  constexpr size_t kItemsAtOnce = 4096;
  uint64_t digest = index.digest + fingerprint(index.text);
  for (std::span rest = index.items; !rest.empty();) {
    wire::Writer encoded;
    encoded.put(digest);
    for (Item item : rest.first(std::min(rest.size(), kItemsAtOnce))) {
      if (S_ISDIR(item.mode)) item.mtime_ns = 0;
      encoded.put_raw(std::as_bytes(std::span(&item, 1)));
      rest = rest.subspan(1);
    }
    digest = fingerprint(text_of(encoded.take()));
  }
  return digest;
}

}  // namespace

Async<Index> scan(Clock& clock, stage::ReadableTree& tree, const Location& top) {
  CO_TRY_LET(info, co_await tree.stat(top, stage::Links::kFollow));
  if (info.kind != stage::Kind::kDirectory)
    co_return fail(ENOTDIR, "{} is no directory; name the one that it is in", quote(top));
  Index index{{item_for(info)}, std::string(1, '\0')};
  for (std::deque<Entries> unlisted(1); !unlisted.empty();) {
    std::vector<Entries> group;
    for (; !unlisted.empty() && group.size() < kDirectoriesAtOnce; unlisted.pop_front())
      group.push_back(std::move(unlisted.front()));
    Gate listings(clock);
    for (Entries& entries : group)
      listings.spawn(list(tree, index.path(entries.directory, top), entries));
    co_await listings.join();
    for (const Entries& entries : group) CO_TRY(add(index, entries, unlisted));
  }
  index.items.shrink_to_fit();
  index.text.shrink_to_fit();
  index.digest = digest_of(index);
  co_return std::move(index);
}

}  // namespace cistern::dataset

#include "bbd/worker/cache/lazy/removals.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "bbd/worker/client/buffer_tree.hpp"
#include "common/base/checksum.hpp"

namespace cistern::lazy {

Async<> make_writable(stage::FileSystem& tree, const Location& directory) {
  auto existing = co_await tree.stat(directory, stage::Links::kKeep);
  if (!existing || existing->kind != stage::Kind::kDirectory ||
      (existing->permissions & S_IWUSR) != 0)
    co_return kDone;
  existing->permissions |= S_IWUSR;
  co_return co_await tree.set_attributes(directory, *existing);
}

Async<> Removals::gather() {
  for (uint32_t shard = 0; shard < rpc_.node_count(); ++shard)
    CO_TRY(co_await gather_from(NodeId{shard}));
  // Children before their parents.
  std::ranges::sort(removals_, std::greater(),
                    [](const Removal& one) -> const std::string& { return one.source.path; });
  co_return kDone;
}

Async<> Removals::gather_from(NodeId shard) {
  for (ListFormer request;;) {
    CO_TRY_LET(page, co_await rpc_.call(shard, request));
    if (page.empty()) co_return kDone;
    request.after = page.back().path;
    ForgetFormer replaced;
    for (metadata::Source& source : page) {
      const Location backing_path = client::location_of(source);
      const Location inside = join_path(top_, "");
      if (!backing_path.text().starts_with(inside.text())) continue;
      const Location path = join_path(Location::job_files(), backing_path.suffix_after(inside));
      const auto now = co_await find_in_cache(path);
      if (now && now->kind == stage::kind_of(source.type)) {
        if (now->origin == fingerprint(source.path)) replaced.sources.push_back(std::move(source));
      } else if (now || now.code() == ENOENT || now.code() == ENOTDIR) {
        removals_.push_back({shard, std::move(source), now.code() != ENOENT});
      }
    }
    if (!replaced.sources.empty()) CO_TRY(co_await rpc_.call(shard, replaced));
  }
}

Async<stage::Info> Removals::find_in_cache(const Location& path) {
  if (const Location parent = parent_of(path); !is_within(checked_directory_, parent)) {
    CO_TRY_LET(above, co_await find_in_cache(parent));
    if (above.kind != stage::Kind::kDirectory) co_return fail(ENOTDIR);
    checked_directory_ = parent;
  }
  co_return co_await staging_.trees.buffer().stat(path, stage::Links::kKeep);
}

Task<bool> Removals::carry_out(bool all, stage::Problems& problems) {
  for (const Removal& removal : removals_) {
    const Location path = client::location_of(removal.source);
    if (S_ISDIR(removal.source.type) && (all || removal.in_the_way))
      std::ignore = co_await make_writable(staging_.trees.backing().files, path);
  }
  bool progressed = false;
  for (const Removal& removal : removals_) {
    if (!all && !removal.in_the_way) continue;
    const auto removed = co_await remove(removal.source);
    problems.note(status_of(removed));
    if (!removed || !*removed) continue;
    const ForgetFormer request{{removal.source}};
    const Status forgotten = co_await rpc_.call(removal.shard, request);
    problems.note(forgotten);
    progressed = progressed || forgotten;
  }
  co_return progressed;
}

Async<bool> Removals::remove(const metadata::Source& source) {
  stage::Tree& tree = staging_.trees.backing().files;
  const Location path = client::location_of(source);
  const auto existing = co_await tree.stat(path, stage::Links::kKeep);
  if (existing.code() == ENOENT || existing.code() == ENOTDIR) co_return true;
  CO_TRY(existing);
  const Location parent = parent_of(path);
  const Location real_parent = co_await tree.real_path(parent);
  if (real_parent != parent) co_return true;  // A link now leads to some other file.
  const bool is_directory = existing->kind == stage::Kind::kDirectory;
  if (existing->kind != stage::kind_of(source.type) ||
      (!is_directory && !existing->has_contents_of(client::info_of(source)))) {
    notices_.push_back(fmt::format(
        "{} is gone from the cache, but stays, since it was changed there", quote(path)));
    co_return true;
  }
  std::vector paths{path};
  if (!is_directory) CO_TRY(co_await staging_.copy_pool.before_replacing(std::move(paths)));
  const Status removed = co_await tree.remove(path);
  if (removed.code() == ENOTEMPTY) co_return false;
  CO_TRY(removed);
  co_return true;
}

}  // namespace cistern::lazy

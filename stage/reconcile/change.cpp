#include "stage/reconcile/change.hpp"

#include "common/base/text.hpp"
#include "common/plan/patterns.hpp"
#include "stage/temp_names.hpp"

namespace cistern::stage {
namespace {

/// A path may vanish during the walk. That is no error, since the job's change is reported too.
bool has_vanished(const Status& status) {
  return status.code() == ENOENT || status.code() == ENOTDIR;
}

Async<> visit(ReadableTree& buffer, const Staging& directive, const Item& item, FoundItems& found);

Async<> visit_directory(ReadableTree& buffer, const Staging& directive, const Item& item,
                        FoundItems& found) {
  CO_TRY_LET(listing, co_await buffer.scan(item.path));
  found.directories.push_back(item);
  for (;;) {
    CO_TRY_LET(page, co_await listing->next());
    if (page.empty()) co_return kDone;
    for (const Entry& entry : page) {
      if (entry.name.starts_with(kTemporaryPrefix)) continue;  // A stage-in's temporary file.
      Status visited = status_of(entry.info);
      const Item below{join_path(item.path, entry.name), entry.info ? *entry.info : Info{}};
      if (visited && covers(directive, below.path, below.info.kind == Kind::kDirectory))
        visited = co_await visit(buffer, directive, below, found);
      if (!has_vanished(visited)) CO_TRY(visited);
    }
  }
}

Async<> visit(ReadableTree& buffer, const Staging& directive, const Item& item, FoundItems& found) {
  if (item.info.kind == Kind::kDirectory)
    co_return co_await visit_directory(buffer, directive, item, found);
  if (item.info.kind == Kind::kSymlink) {
    CO_TRY_LET(target, co_await buffer.read_symlink(item.path));
    found.items.push_back({item.path, item.info, item.path, target});
  } else if (item.info.kind == Kind::kFile && !item.info.unfinished) {
    found.items.push_back({item.path, item.info, item.path});
  }
  co_return kDone;
}

}  // namespace

bool covers(const Staging& directive, const Location& path, bool is_directory) {
  if (!directive.when_closed) return false;
  const Verdict verdict = judge(directive, path, is_directory);
  return verdict == Verdict::kIncluded || (is_directory && verdict == Verdict::kNotIncluded);
}

Async<FoundItems> find_items(ReadableTree& buffer, const Staging& directive, const Location& path) {
  FoundItems found;
  const Links links = path == directive.source ? Links::kFollow : Links::kKeep;
  const auto info = co_await buffer.stat(path, links);
  Status visited = status_of(info);
  const Item top{path, info ? *info : Info{}};
  if (visited && covers(directive, path, top.info.kind == Kind::kDirectory))
    visited = co_await visit(buffer, directive, top, found);
  if (!has_vanished(visited)) CO_TRY(visited);
  std::ranges::stable_sort(found.items, {}, [](const Item& item) { return item.info.ctime_ns; });
  co_return found;
}

}  // namespace cistern::stage

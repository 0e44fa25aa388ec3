#include "stage/copy/link_targets.hpp"

#include "common/base/text.hpp"
#include "common/plan/patterns.hpp"
#include "stage/copy/directives.hpp"

namespace cistern::stage {

bool leaves_tree(std::string_view target, size_t depth) {
  if (target.starts_with('/')) return false;
  for (const std::string_view name : split(target, '/')) {
    if (name.empty() || name == ".") continue;
    if (name == ".." && depth == 0) return true;
    depth = name == ".." ? depth - 1 : depth + 1;
  }
  return false;
}

Task<std::optional<std::string>> retarget(const Trees& trees, const Copy& link,
                                          const std::string& target,
                                          std::span<const Staging> directives) {
  ReadableTree& from = trees.to_read(link.source);
  ReadableTree& to = trees.to_read(link.destination);
  const Location written = join_path(parent_of(link.source), target);
  const auto found = co_await from.stat(written, Links::kKeep);
  // A link to a link stays one.
  const Kind kind = found && found->kind == Kind::kDirectory ? Kind::kDirectory : Kind::kFile;
  const Location named = co_await canonical_path(from, written, kind);
  for (Staging directive : directives) {
    if (&trees.to_read(directive.source) != &from || &trees.to_read(directive.destination) != &to)
      continue;
    const Kind top = directive.source == named ? kind : Kind::kDirectory;
    directive.source = co_await canonical_path(from, directive.source, top);
    if (judge(directive, named, kind == Kind::kDirectory) != Verdict::kIncluded) continue;
    const Location destination = co_await canonical_destination(trees, directive, top);
    const Location parent = parent_of(link.destination);
    const Location directory = co_await to.real_path(parent);
    co_return relative_path(named.rebased(directive.source, destination), directory);
  }
  co_return std::nullopt;
}

}  // namespace cistern::stage

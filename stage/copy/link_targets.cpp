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
  Tree& from = trees.of(link.source);
  Tree& to = trees.of(link.destination);
  const std::string written = join_path(parent_of(link.source), target);
  const auto found = co_await from.stat(written, Links::kKeep);
  // A link to a link stays one.
  const Kind kind = found && found->kind == Kind::kDirectory ? Kind::kDirectory : Kind::kFile;
  const std::string named = co_await spell(from, written, kind);
  for (Staging directive : directives) {
    if (&trees.of(directive.source) != &from || &trees.of(directive.destination) != &to) continue;
    const Kind top = directive.source == named ? kind : Kind::kDirectory;
    directive.source = co_await spell(from, directive.source, top);
    if (judge(directive, named, kind == Kind::kDirectory) != Verdict::kIncluded) continue;
    const std::string destination = co_await spell_destination(trees, directive, top);
    const std::string parent = parent_of(link.destination);
    const std::string directory = co_await to.real_path(parent);
    co_return relative_path(destination + named.substr(directive.source.size()), directory);
  }
  co_return std::nullopt;
}

}  // namespace cistern::stage

#include "stage/copy/leftovers.hpp"

#include "common/base/text.hpp"
#include "common/plan/patterns.hpp"

namespace cistern::stage {
namespace {

struct Leftovers {
  uint64_t files = 0;
  uint64_t bytes = 0;
  Location example;
};

Async<> gather(ReadableTree& buffer, std::span<const Staging> directives, const Location& directory,
               Leftovers& found) {
  CO_TRY_LET(listing, co_await buffer.scan(directory));
  for (;;) {
    CO_TRY_LET(page, co_await listing->next());
    if (page.empty()) co_return kDone;
    for (const Entry& entry : page) {
      CO_TRY(entry.info);
      const Location path = join_path(directory, entry.name);
      const bool is_directory = entry.info->kind == Kind::kDirectory;
      const auto decides = [&](const Staging& directive) {
        const Verdict verdict = judge(directive, path, is_directory);
        return verdict == Verdict::kExcluded || verdict == Verdict::kIncluded;
      };
      if (std::ranges::any_of(directives, decides)) continue;
      if (is_directory) CO_TRY(co_await gather(buffer, directives, path, found));
      if (!is_only_copy(*entry.info)) continue;
      if (found.files++ == 0) found.example = path;
      found.bytes += entry.info->size;
    }
  }
}

}  // namespace

Async<std::string> describe_leftovers(ReadableTree& buffer, std::span<const Staging> directives) {
  Leftovers found;
  const Location top = Location::job_files();
  CO_TRY(co_await gather(buffer, directives, top, found));
  if (found.files < 2) co_return found.files == 0 ? "" : quote(found.example);
  co_return fmt::format("{} files ({}), such as {}", found.files, format_size(found.bytes),
                        quote(found.example));
}

}  // namespace cistern::stage

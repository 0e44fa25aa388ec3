#include "stage/copy/directives.hpp"

#include "common/base/text.hpp"
#include "common/plan/list_file.hpp"
#include "common/plan/object_path.hpp"
#include "stage/copy/wildcards.hpp"

namespace cistern::stage {
namespace {

Outcome if_missing(const Staging& directive) {
  const std::string missing =
      fmt::format("the source {} does not exist", quote(written_source(directive)));
  if (directive.missing == IfMissing::kSkip) return {};
  if (directive.missing == IfMissing::kWarn) return {.warnings = {missing}, .found_nothing = true};
  if (directive.mode == Mode::kCache) return {.failure = missing + "; make it, or correct pfs="};
  return {.failure = missing + "; correct the path, or add missing=skip"};
}

Status check_type(const Staging& directive, Kind kind) {
  if (kind == Kind::kOther) {
    return fail(EINVAL, "{} is neither a file nor a directory", quote(directive.source));
  }
  if (directive.mode == Mode::kCache && kind != Kind::kDirectory)
    return fail(ENOTDIR, "{} is a file; pfs= names a directory", quote(directive.source));
  const SourceType found = kind == Kind::kFile ? SourceType::kFile : SourceType::kDirectory;
  if (directive.type == SourceType::kAny || directive.type == found) return kDone;
  return fail(EINVAL, "{0} is a {1}; write type={1}, or leave type= out", quote(directive.source),
              kind == Kind::kFile ? "file" : "directory");
}

Task<Outcome> run_directive(const Context& context, const Staging& written) {
  ReadableTree& from = context.trees.to_read(written.source);
  const Staging directive = co_await expand_wildcards(from, written);
  const auto source = co_await from.stat(directive.source, Links::kFollow);
  const bool has_wildcards = !directive.patterns.wildcards.empty();
  if (source.code() == ENOENT || (source && has_wildcards && source->kind != Kind::kDirectory))
    co_return if_missing(directive);
  const Status usable = source ? check_type(directive, source->kind) : status_of(source);
  if (!usable) co_return Outcome{.failure = usable.error().message};

  Staging canonical = directive;
  // What is read later must be known by its own name, wherever a link to it points by then.
  if (!directive.source.in_buffer())
    canonical.source = co_await canonical_path(
        from, directive.source, directive.mode == Mode::kWait ? source->kind : Kind::kDirectory);
  canonical.destination = co_await canonical_destination(context.trees, directive, source->kind);
  co_return co_await transfer(context, canonical);
}

/// Returns the entries of a directive's list file or, if it has none, the directive itself.
Async<std::vector<Staging>> entries_of(const Context& context, const Staging& directive,
                                       const JobFacts& job) {
  if (!directive.is_list()) co_return std::vector{directive};
  ReadableTree& tree = context.trees.to_read(directive.source);
  CO_TRY_LET(info, co_await tree.stat(directive.source, Links::kFollow));
  if (info.kind != Kind::kFile || info.size > kMaxListBytes) {
    co_return fail(EINVAL, "a list is a file of at most {}, and {} is not",
                   format_size(kMaxListBytes), quote(directive.source));
  }
  const Location path = co_await tree.real_path(directive.source);
  CO_TRY_LET(text, co_await read_text(tree, path));
  auto entries = read_list(text, directive, job);
  if (!entries) co_return entries.error().within(quote(directive.source));
  co_return std::move(entries);
}

Outcome labelled(const std::string& label, Outcome outcome) {
  for (std::string& warning : outcome.warnings) warning.insert(0, label);
  if (!outcome.failure.empty()) {
    outcome.failure = prefixed(label, outcome.failure);
    outcome.failure.pop_back();
  }
  return outcome;
}

}  // namespace

Task<Location> canonical_path(ReadableTree& tree, const Location& path, Kind kind) {
  if (kind == Kind::kDirectory) co_return co_await tree.real_path(path);
  const Location parent = parent_of(path);
  const Location real_parent = co_await tree.real_path(parent);
  co_return join_path(real_parent, name_of(path));
}

Task<Location> canonical_destination(const Trees& trees, const Staging& directive, Kind kind) {
  Location destination = directive.destination;
  if (kind == Kind::kFile) {
    const auto existing = co_await trees.of(destination).stat(destination, Links::kFollow);
    const bool is_bucket = destination.in_object_store() && object_at(destination).key.empty();
    if (directive.into_directory || is_bucket || (existing && existing->kind == Kind::kDirectory))
      destination = join_path(destination, name_of(directive.source));
  }
  if (destination.in_buffer()) co_return destination;
  co_return co_await canonical_path(trees.of(destination), destination, kind);
}

Task<Outcome> run_directives(const Context& context, std::span<const Staging> directives,
                             const JobFacts& job, const Location& redirect) {
  Outcome whole;
  for (const Staging& directive : directives) {
    const bool inward =
        directive.type == SourceType::kInwardList || directive.destination.in_buffer();
    std::string_view verb = inward ? "stage_in" : "stage_out";
    if (directive.mode == Mode::kCache) verb = "type=cache";
    const std::string label = fmt::format("{}: {}: ", directive.written_at, verb);
    auto entries = co_await entries_of(context, directive, job);
    if (!entries) whole.add(labelled(label, {.failure = entries.error().message}));
    for (Staging& entry : entries ? std::span(*entries) : std::span<Staging>()) {
      if (inward && !whole.failure.empty()) break;
      if (!inward) entry.destination = redirected(entry.destination, redirect);
      Outcome outcome = co_await run_directive(context, entry);
      whole.add(labelled(label, std::move(outcome)));
    }
    if (inward && !whole.failure.empty()) break;
  }
  co_return whole;
}

Async<std::vector<std::string>> run_request(const Context& context, const Staging& request) {
  ReadableTree& from = context.trees.to_read(request.source);
  const Staging expanded = co_await expand_wildcards(from, request);
  const auto source = co_await from.stat(expanded.source, Links::kFollow);
  if (!source && request.missing == IfMissing::kFail) co_return source.error();
  Outcome outcome = co_await run_directive(context, request);
  if (!outcome.failure.empty()) co_return Error{EIO, outcome.failure};
  co_return std::move(outcome.warnings);
}

}  // namespace cistern::stage

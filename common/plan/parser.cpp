#include "common/plan/parser.hpp"

#include <algorithm>
#include <array>

#include "common/base/text.hpp"
#include "common/plan/checkpoint_keys.hpp"
#include "common/plan/directive.hpp"
#include "common/plan/paths.hpp"
#include "common/plan/patterns.hpp"
#include "common/plan/settings.hpp"
#include "common/plan/volumes.hpp"

namespace cistern {
namespace {

constexpr size_t kMaxMistakesShown = 10;

constexpr auto kVerbs = std::to_array<std::string_view>(
    {"buffer", "jobdw", "stage_in", "stage_out", "checkpoint", "dataset", "create_persistent",
     "destroy_persistent", "persistentdw"});
constexpr auto kDataWarpTuning = std::to_array<std::string_view>(
    {"optimization_strategy", "max_mds", "client_cache", "write_window_multiplier",
     "write_window_length", "modified_threshold", "read_ahead", "sync_on_close", "sync_to_pfs"});

constexpr auto kBufferKeys = std::to_array<KeyRule>({
    {"capacity"},
    {"capacity_per_node"},
    {"cores"},
    kProtectionKey,
    {"losses"},
    {"access_mode", "striped|private|striped,private|private,striped|ldbalance"},
    {"type", "scratch|cache"},
    {"memory"},
    {"intercept", "yes|no"},
    {"pfs"},
    {"pool"},
});
constexpr auto kStageInKeys = std::to_array<KeyRule>({
    {"source"},
    {"destination"},
    {"type", "file|directory|list"},
    {"mode", "wait|lazy"},
    {"missing", "fail|skip"},
});
constexpr auto kStageOutKeys = std::to_array<KeyRule>({
    {"source"},
    {"destination"},
    {"type", "file|directory|list"},
    {"when", "end|closed"},
    {"missing", "warn|fail|skip"},
    {"existing", "replace|backup|fail"},
    {.name = "include", .repeats = true},
    {.name = "exclude", .repeats = true},
});

Error needs_one_size() {
  return fail(EINVAL, "a buffer needs one size; give capacity= or capacity_per_node=");
}

/// Removes what is in brackets, as in "striped(MFS=1GB),private". Returns true if there was any.
bool drop_brackets(std::string& value) {
  const size_t length = value.size();
  for (size_t open = value.find('('); value.find(')', open) != std::string::npos;
       open = value.find('('))
    value.erase(open, value.find(')', open) - open + 1);
  return value.size() < length;
}

class Parser {
 public:
  Parser(const JobFacts& job, std::optional<uint64_t> default_bytes_per_node)
      : job_(job), default_bytes_(default_bytes_per_node) {
    plan_.facts = job;
  }

  Status add(const Directive& directive) {
    const std::string& verb = directive.verb;
    if (verb == "buffer" || verb == "jobdw") return add_buffer(directive);
    if (verb == "stage_in") return add_stage_in(directive);
    if (verb == "stage_out") return add_stage_out(directive);
    if (verb == "checkpoint") return add_checkpoint(directive);
    if (verb == "swap") return fail(ENOTSUP, "Cistern offers no swap space; remove the line");
    if (is_volume_verb(verb)) return add_volume_directive(directive, plan_);
    return fail(EINVAL, "unknown directive {}; {}", quote(verb), suggest(verb, kVerbs));
  }

  /// `first` is the script's first directive.
  Result<ParsedScript> finish(const Directive& first) {
    plan_.is_bare =
        !has_buffer() && plan_.stage_in.empty() && plan_.stage_out.empty() && !plan_.checkpoint;
    if (!unsized_written_at_.empty() && !has_buffer() && (!plan_.is_bare || plan_.volumes.empty()))
      return needs_one_size().within(unsized_written_at_);
    if (plan_.is_bare) {
      plan_.capacity_bytes = kMiB;
      plan_.capacity_is_per_node = true;
      buffer_written_at_ = first.written_at;
    } else if (!has_buffer() && !add_buffer({first.written_at, "buffer", {}})) {
      const Directive& directive = first_needing_buffer_;
      return fail(EINVAL, "{}: {} needs a buffer, and none was asked for; add {}",
                  directive.written_at, directive.verb,
                  directive.written_at.starts_with("--")
                      ? "--bb-capacity=SIZE"
                      : "a directive such as 'buffer capacity=10GiB'");
    }
    return ParsedScript{std::move(plan_), std::move(notes_), buffer_written_at_};
  }

 private:
  [[nodiscard]] bool has_buffer() const { return !buffer_written_at_.empty(); }

  Status add_buffer(Directive directive) {
    if (has_buffer()) {
      return fail(EINVAL, "the job already has a buffer, from {}; keep one", buffer_written_at_);
    }
    buffer_written_at_ = directive.written_at;
    std::erase_if(directive.settings, [&](const Setting& setting) {
      if (std::ranges::count(kDataWarpTuning, setting.key) == 0) return false;
      notes_.push_back(fmt::format("{}: {}= tunes DataWarp and has no effect here",
                                   directive.written_at, setting.key));
      return true;
    });
    for (Setting& setting : directive.settings) {
      if (!setting.key.starts_with("access") || !drop_brackets(setting.value)) continue;
      notes_.push_back(directive.written_at +
                       ": what is in brackets tunes DataWarp and has no effect here");
    }
    TRY_LET(settings, Settings::check(directive.settings, kBufferKeys));

    if (settings.find("intercept")) plan_.intercept = settings.is("intercept", "yes");
    // A job that has only datasets can ask for interception without a buffer of its own.
    if (plan_.intercept && directive.settings.size() == 1 && !default_bytes_) {
      unsized_written_at_ = std::exchange(buffer_written_at_, {});
      return kDone;
    }
    TRY(read_size(settings));
    plan_.pool = settings.find("pool").value_or(kDefaultPool);
    plan_.has_local =
        settings.find("access_mode").value_or("").find("private") != std::string::npos;
    TRY(read_cache(directive.written_at, settings));
    plan_.protection = read_protection(settings).value_or(Protection::kNone);
    TRY_LET(losses, read_losses(settings));
    plan_.losses = losses;
    if (const auto written = settings.find("cores")) {
      TRY_LET(cores, parse_count(*written));
      plan_.cores = cores;
    }
    if (const auto written = settings.find("memory")) {
      TRY_LET(bytes, parse_size(*written));
      plan_.memory_bytes = bytes;
    }
    return kDone;
  }

  Status read_cache(const std::string& written_at, const Settings& settings) {
    const auto written = settings.find("pfs");
    if (!settings.is("type", "cache")) {
      if (!written && !settings.is("access_mode", "ldbalance")) return kDone;
      return fail(EINVAL, "{} is for a cache; add type=cache, or remove it",
                  written ? "pfs=" : "access_mode=ldbalance");
    }
    if (!written) return fail(EINVAL, "type=cache needs the directory to cache; add pfs=DIR");
    TRY_LET(directory, resolve_backing_path(*written, job_));
    if (directory.in_object_store())
      return fail(EINVAL, "a cache is of a file system; for S3, use stage_in with mode=lazy");
    if (!plan_.stage_in.empty() || !plan_.stage_out.empty()) return staging_in_a_cache();
    plan_.stage_in.push_back({.written_at = written_at,
                              .source = std::move(directory),
                              .destination = Location::job_files(),
                              .type = SourceType::kDirectory,
                              .mode = Mode::kCache});
    return kDone;
  }

  static Error staging_in_a_cache() {
    return fail(EINVAL,
                "type=cache stages its own directory, and takes no stage_in or stage_out; remove "
                "those, or use type=scratch");
  }

  Status read_size(const Settings& settings) {
    const auto whole = settings.find("capacity");
    const auto per_node = settings.find("capacity_per_node");
    if (whole ? per_node.has_value() : !per_node && !default_bytes_) return needs_one_size();
    const auto written = whole ? whole : per_node;
    TRY_LET(bytes, written ? parse_size(*written) : default_bytes_.value_or(0));
    if (bytes < kMiB) return fail(EINVAL, "the capacity is too small; ask for 1MiB or more");
    plan_.capacity_bytes = bytes;
    plan_.capacity_is_per_node = !whole;
    return kDone;
  }

  /// Returns the persistent buffer that the path under `key` is in, after rewriting the path as
  /// take_volume() does. Returns null if the directive stages to or from the job's own buffer.
  Volume* take_persistent_volume(Directive& directive, std::string_view key) {
    const auto setting = std::ranges::find(directive.settings, key, &Setting::key);
    Volume* volume =
        setting == directive.settings.end() ? nullptr : take_volume(setting->value, plan_);
    if (volume == nullptr && first_needing_buffer_.verb.empty()) first_needing_buffer_ = directive;
    return volume;
  }

  Status add_stage_in(Directive directive) {
    Volume* volume = take_persistent_volume(directive, "destination");
    if (volume == nullptr && plan_.cache() != nullptr) return staging_in_a_cache();
    TRY_LET(settings, Settings::check(directive.settings, kStageInKeys));
    TRY_LET(staging, read_staging(directive.written_at, settings, true));
    if (settings.is("mode", "lazy")) staging.mode = Mode::kLazy;
    if (volume != nullptr && volume->kind == Volume::Kind::kReading)
      return fail(EINVAL, "{} attaches that buffer only to read it; use mode=rw there",
                  volume->written_at);
    if (volume != nullptr && (staging.mode == Mode::kLazy || staging.is_list()))
      return fail(EINVAL, "mode=lazy and type=list are for the job's own buffer; remove that");
    (volume != nullptr ? volume->stage_in : plan_.stage_in).push_back(std::move(staging));
    return kDone;
  }

  Status add_stage_out(Directive directive) {
    Volume* volume = take_persistent_volume(directive, "source");
    if (volume == nullptr && plan_.cache() != nullptr) return staging_in_a_cache();
    TRY_LET(settings, Settings::check(directive.settings, kStageOutKeys));
    TRY_LET(staging, read_staging(directive.written_at, settings, false));
    if (settings.find("missing").value_or("warn") == "warn") staging.missing = IfMissing::kWarn;
    if (settings.is("existing", "backup")) staging.existing = IfExisting::kBackUp;
    if (settings.is("existing", "fail")) staging.existing = IfExisting::kFail;
    staging.when_closed = settings.is("when", "closed");
    if (staging.when_closed && (staging.is_list() || staging.destination.in_object_store())) {
      return fail(EINVAL, "when=closed needs one destination in a file system; use when=end for {}",
                  staging.is_list() ? "a list" : "S3");
    }
    TRY_LET(include, patterns_of(settings, "include", staging));
    TRY_LET(exclude, patterns_of(settings, "exclude", staging));
    staging.patterns = {include, exclude};
    if (volume != nullptr && staging.when_closed)
      return fail(EINVAL, "when=closed is for the job's own buffer; remove it");
    (volume != nullptr ? volume->stage_out : plan_.stage_out).push_back(std::move(staging));
    return kDone;
  }

  Result<std::vector<std::string>> patterns_of(const Settings& settings, const std::string& key,
                                               const Staging& staging) {
    const auto written = settings.find(key);
    if (!written) return std::vector<std::string>();
    if (staging.type == SourceType::kFile)
      return fail(EINVAL, "{}= chooses among a directory's files; remove it, or type=file", key);
    return read_patterns(*written, staging.is_list() ? Location() : staging.source, job_);
  }

  Result<Staging> read_staging(const std::string& written_at, const Settings& settings,
                               bool inward) {
    const bool list = settings.is("type", "list");
    TRY_LET(written_source, settings.require("source"));
    TRY_LET(source,
            (inward || list ? resolve_backing_path : resolve_buffer_path)(written_source, job_));
    Staging staging{.written_at = written_at, .source = std::move(source)};
    if (settings.is("missing", "skip")) staging.missing = IfMissing::kSkip;
    if (list) {
      if (settings.find("destination"))
        notes_.push_back(written_at +
                         ": a list has its own destinations, so destination= has no effect");
      staging.type = inward ? SourceType::kInwardList : SourceType::kOutwardList;
      return staging;
    }
    TRY_LET(written_destination, settings.require("destination"));
    TRY_LET(destination,
            (inward ? resolve_buffer_path : resolve_backing_path)(written_destination, job_));
    staging.destination = std::move(destination);
    staging.into_directory = written_destination.ends_with('/');
    if (settings.is("type", "file")) staging.type = SourceType::kFile;
    if (settings.is("type", "directory")) staging.type = SourceType::kDirectory;
    return staging;
  }

  Status add_checkpoint(const Directive& directive) {
    if (plan_.checkpoint) return fail(EINVAL, "a second checkpoint directive; keep one");
    TRY_LET(settings, Settings::check(directive.settings, kCheckpointKeys));
    TRY_LET(written, settings.require("destination"));
    TRY_LET(policy, read_checkpoint_keys(settings, job_));
    if (job_.is_array && !differs_between_tasks(written) && !settings.is("shared", "yes")) {
      return fail(EINVAL,
                  "the array's tasks would resume each other's checkpoints; put %a in the "
                  "destination, or add shared=yes");
    }
    plan_.checkpoint = std::move(policy);
    if (first_needing_buffer_.verb.empty()) first_needing_buffer_ = directive;
    return kDone;
  }

  const JobFacts& job_;
  std::optional<uint64_t> default_bytes_;
  Plan plan_;
  std::string buffer_written_at_;
  /// Where a buffer directive has nothing but intercept=.
  std::string unsized_written_at_;
  /// The first directive that needs the job to have a buffer of its own.
  Directive first_needing_buffer_;
  std::vector<std::string> notes_;
};

}  // namespace

Result<ParsedScript> parse_script(std::string_view script, const JobFacts& job,
                                  std::optional<uint64_t> default_bytes_per_node) {
  TRY_LET(directives, read_directives(script));
  if (directives.empty()) return ParsedScript{};

  const Directive first = directives.front();
  // persistentdw directives go first, since others may name the buffers that they attach.
  std::ranges::stable_partition(directives,
                                [](const Directive& one) { return one.verb == "persistentdw"; });
  Parser parser(job, default_bytes_per_node);
  std::vector<std::string> mistakes;
  for (const Directive& directive : directives) {
    if (const Status added = parser.add(directive); !added) {
      mistakes.push_back(fmt::format("{}: {}", directive.written_at, added.error().message));
    }
    if (mistakes.size() == kMaxMistakesShown) break;
  }
  if (!mistakes.empty()) return Error{EINVAL, join(mistakes, "\n")};
  return parser.finish(first);
}

}  // namespace cistern

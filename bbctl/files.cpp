// bbctl ls and cp: read the files of a job's buffer, from one of its workers.
#include <filesystem>
#include <thread>

#include "bbctl/commands.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/output/words.hpp"
#include "bbctl/site.hpp"
#include "common/async/blocking_clock.hpp"
#include "common/plan/patterns.hpp"
#include "stage/copy/directives.hpp"
#include "stage/copy/wildcards.hpp"
#include "stage/posix/posix_tree.hpp"
#include "stage/remote/key_authenticator.hpp"
#include "stage/remote/remote_tree.hpp"

namespace cistern::bbctl {
namespace {

/// How long to wait for a worker that is restarting.
constexpr Duration kWorkerTimeout = 20s;

struct JobPath {
  std::string job;
  /// A location under $BB_JOB.
  Location path;
};

Result<JobPath> read_job_path(const std::string& written) {
  const size_t colon = std::min(written.find(':'), written.size());
  const Location given = Location::parse(written.substr(std::min(colon + 1, written.size())));
  Location path = Location::job_files();
  const std::string rest = given.in_job_files() ? given.suffix_after(path) : given.text();
  for (const std::string_view name : split(rest, '/')) {
    if (name.empty() || name == ".") continue;
    path = name == ".." ? parent_of(path) : join_path(path, name);
    if (path.empty()) return fail(EINVAL, "{} leaves the buffer; remove the '..'", quote(written));
  }
  return JobPath{written.substr(0, colon), path};
}

/// A connection to one of a job's workers.
struct RemoteBuffer {
  explicit RemoteBuffer(const FileAccess& access)
      : authenticator(access.key), worker("the job's worker", access.address, &authenticator) {}

  KeyAuthenticator authenticator;
  Client worker;
  std::unique_ptr<stage::ReadableTree> tree = stage::remote::make_tree(worker);
};

Result<std::unique_ptr<RemoteBuffer>> connect(const NamedJob& job,
                                              std::optional<uint32_t> restart) {
  const Location top = Location::job_files();
  for (const Instant deadline = deadline_in(kWorkerTimeout);; std::this_thread::sleep_for(100ms)) {
    const auto access = job.site.coordinator().ask(GetFileAccess{job.id, restart});
    if (!access && access.code() != EAGAIN) return access.error();
    auto buffer = access ? std::make_unique<RemoteBuffer>(*access) : nullptr;
    const Status reached =
        buffer ? status_of(run_blocking(buffer->tree->stat(top, stage::Links::kKeep)))
               : access.error();
    if (reached) return buffer;
    if (deadline_in(0s) > deadline) return reached.error();
  }
}

/// Calls `show` for each entry of a directory that the wildcards in `selection` match, or else for
/// all. Names start from the selection's source.
template <class Show>
Status walk(stage::ReadableTree& tree, const Staging& selection, const std::string& below,
            Show show) {
  TRY_LET(listing, run_blocking(tree.scan(join_path(selection.source, below))));
  for (;;) {
    TRY_LET(page, run_blocking(listing->next()));
    if (page.empty()) return kDone;
    for (const stage::Entry& entry : page) {
      TRY(entry.info);
      const std::string name = below + entry.name;
      const bool is_directory = entry.info->kind == stage::Kind::kDirectory;
      const Verdict verdict = judge(selection, join_path(selection.source, name), is_directory);
      if (verdict == Verdict::kIncluded) show(name, *entry.info);
      if (verdict == Verdict::kNotIncluded && is_directory)
        TRY(walk(tree, selection, name + "/", show));
    }
  }
}

std::string long_line(const std::string& name, const stage::Info& info) {
  std::string mode(1, std::string_view("-dl?").at(raw(info.kind)));
  for (size_t bit = 0; bit < 9; ++bit)
    mode += (info.permissions >> (8 - bit) & 1U) != 0 ? "rwx"[bit % 3] : '-';
  return fmt::format("{} {:>14} {} {}", mode, info.size, format_time(info.mtime_ns / 1'000'000'000),
                     printable(name));
}

Json json_of(const std::string& name, const stage::Info& info) {
  constexpr std::array kKinds{"file", "directory", "link", "other"};
  return {{"name", name},
          {"type", kKinds.at(raw(info.kind))},
          {"size", info.size},
          {"mode", fmt::format("{:04o}", info.permissions)},
          {"modified", info.mtime_ns / 1'000'000'000}};
}

/// A copy pool in which this process runs every work item itself.
struct LocalCopyPool final : stage::CopyPool {
  explicit LocalCopyPool(stage::Trees both) : trees(both) {}

  [[nodiscard]] uint32_t size() const override { return 1; }
  Async<stage::WorkItem::Reply> assign(NodeId /*worker*/,
                                       const stage::WorkItem& work_item) override {
    co_return co_await carry_out(trees, work_item);
  }

  stage::Trees trees;
};

/// As with `cp -r`, a directory goes inside a destination that exists. The buffer's top has no
/// name, so its contents go there directly.
Result<Staging> staging_for(stage::ReadableTree& buffer, const Location& source,
                            const std::string& written) {
  if (Location::parse(written).in_object_store())
    return fail(EINVAL, "cp writes to a file system; name a directory");
  std::error_code error;
  std::string destination = std::filesystem::absolute(written, error);
  if (error) return fail(error.value()).within(quote(written));
  while (destination.size() > 1 && destination.ends_with('/')) destination.pop_back();
  Staging staging{.source = source,
                  .destination = Location::file_system(destination),
                  .into_directory = written.ends_with('/')};
  const auto found = run_blocking(buffer.stat(source, stage::Links::kFollow));
  if (found && found->kind == stage::Kind::kDirectory && source != Location::job_files() &&
      std::filesystem::is_directory(destination, error))
    staging.destination = join_path(staging.destination, name_of(source));
  return staging;
}

}  // namespace

Result<int> list_files(const FilesOptions& options) {
  TRY_LET(wanted, read_job_path(options.source));
  TRY_LET(job, find_job(wanted.job));
  TRY_LET(buffer, connect(job, options.restart));
  stage::ReadableTree& tree = *buffer->tree;
  const Staging selection = run_blocking(stage::expand_wildcards(tree, {.source = wanted.path}));
  TRY_LET(found, run_blocking(tree.stat(selection.source, stage::Links::kFollow)));
  Json files = Json::array();
  size_t shown = 0;
  const auto show = [&](const std::string& name, const stage::Info& info) {
    ++shown;
    if (options.json) files.push_back(json_of(name, info));
    if (!options.json)
      fmt::print("{}\n", options.details ? long_line(name, info) : printable(name));
  };
  if (found.kind == stage::Kind::kDirectory) TRY(walk(tree, selection, "", show));
  if (found.kind != stage::Kind::kDirectory && selection.source == wanted.path)
    show(name_of(wanted.path), found);
  if (shown == 0 && selection.source != wanted.path)
    return fail(ENOENT, "nothing matches {}", quote(wanted.path));
  if (options.json) print_json({{"files", files}});
  return 0;
}

Result<int> copy_files(const FilesOptions& options) {
  if (options.source.find(':') == std::string::npos)
    return fail(EINVAL, "cp copies out of a buffer; write the source as JOB:PATH, or JOB: for all");
  TRY_LET(wanted, read_job_path(options.source));
  TRY_LET(job, find_job(wanted.job));
  TRY_LET(buffer, connect(job, options.restart));
  TRY_LET(staging, staging_for(*buffer->tree, wanted.path, options.destination));
  BlockingClock clock;
  InlinePool here;
  const auto files = stage::make_posix_tree(here, print_warning);
  LocalCopyPool copy_pool(stage::Trees::with_remote_buffer(*buffer->tree, {*files}));
  const stage::Context context{clock, copy_pool.trees, copy_pool, {.tag = "cp"}};
  TRY_LET(warnings, run_blocking(stage::run_request(context, staging)));
  std::ranges::for_each(warnings, print_warning);
  return 0;
}

}  // namespace cistern::bbctl

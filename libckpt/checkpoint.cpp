#include "libckpt/checkpoint.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "common/checksum.hpp"
#include "common/job_environment.hpp"
#include "common/text.hpp"
#include "libckpt/restore_plan.hpp"
#include "stage/posix_tree.hpp"

namespace cistern::ckpt {
namespace {

std::string backing_directory(const Stream& stream) {
  return join_path(stream.policy.destination, stream.name);
}

/// Newest first; of two copies of one save, the buffer's comes first.
Result<std::vector<stage::Version>> find_versions(const OpenedStream& opened) {
  InlinePool pool;
  const auto tree = stage::make_posix_tree(pool);
  TRY_LET(versions, run_blocking(stage::list_versions(*tree, opened.buffer_directory)));
  TRY_LET(drained, run_blocking(stage::list_versions(*tree, backing_directory(opened.stream))));
  std::ranges::move(drained, std::back_inserter(versions));
  stage::sort_newest_first(versions);
  return std::move(versions);
}

/// Anything else, such as a missing permission or a newer format, is no reason to go back in time.
bool is_damage(const Error& error) { return error.code == EIO || error.code == ENOENT; }

void warn_of_damage(const Error& error) {
  std::fputs(prefixed("ckpt: warning: passing over a damaged version: ", error.message).c_str(),
             stderr);
}

/// The versions whose manifests can be read.
Result<std::vector<stage::Version>> find_candidates(const OpenedStream& opened) {
  TRY_LET(versions, find_versions(opened));
  const size_t found = versions.size();
  for (; !versions.empty() && !versions.back().manifest; versions.pop_back()) {
    const Error& error = versions.back().manifest.error();
    if (!is_damage(error)) return error;
    warn_of_damage(error);
  }
  if (found > 0 && versions.empty()) {
    return fail(EIO, "no version in {} is intact", quote(backing_directory(opened.stream)));
  }
  return std::move(versions);
}

Status check_in_buffer(const std::string& root) {
  if (!root.empty()) return kDone;
  return fail(ENODEV,
              "this process has no buffer; add '#BB buffer capacity=SIZE' to the job "
              "script, or start it with 'bbctl run'");
}

}  // namespace

Result<std::unique_ptr<Checkpoint>> Checkpoint::open(std::unique_ptr<Group> group,
                                                     const Result<Options>& options) {
  const std::string root = environment_variable("BB_ROOT");
  const auto name = static_cast<int64_t>(options ? fingerprint(options->request.name) : 0);
  std::array<int64_t, 2> highest{name, ~name};
  TRY(group->agree(options ? check_in_buffer(root) : status_of(options), highest));
  if (highest[0] != ~highest[1]) return fail(EINVAL, "the ranks disagree on the checkpoint's name");

  std::error_code unknown;
  Client worker("the buffer's worker", worker_socket(std::filesystem::absolute(root, unknown)));
  TRY_LET(opening, group->from_first([&] { return open_stream(worker, *options); }));
  return std::unique_ptr<Checkpoint>(new Checkpoint(std::move(group), std::move(worker), opening));
}

Checkpoint::Checkpoint(std::unique_ptr<Group> group, Client worker, const Opening& opening)
    : group_(std::move(group)),
      worker_(std::move(worker)),
      opened_(opening.opened),
      must_exceed_(opening.highest_version),
      saver_(*group_, worker_, opened_.stream, opening.sequence) {}

Result<Checkpoint::Opening> Checkpoint::open_stream(const Client& worker, const Options& options) {
  // The worker first stores whatever an earlier step captured, which may be much.
  TRY_LET(opened, worker.ask(options.request, 10 * kCallPatience));
  TRY_LET(versions, find_versions(opened));
  // An earlier job may hold saves that it has not drained yet, and ours must count as newer.
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  Opening opening{.opened = opened, .sequence = static_cast<uint64_t>(now / 1us)};
  for (const stage::Version& version : versions) {
    if (version.manifest) opening.sequence = std::max(opening.sequence, version.manifest->sequence);
    const int64_t number = version.manifest
                               ? version.manifest->version
                               : std::strtoll(name_of(version.directory).c_str(), nullptr, 10);
    if (!options.fresh) opening.highest_version = std::max(opening.highest_version, {number});
  }
  return opening;
}

Result<std::optional<int64_t>> Checkpoint::restore() {
  const auto regions = regions_.all();
  TRY(group_->agree(regions ? saver_.prepare(*regions) : status_of(regions)));
  TRY_LET(versions, group_->from_first([&] { return find_candidates(opened_); }));
  if (versions.empty()) return std::optional<int64_t>();
  for (const stage::Version& version : versions) {
    TRY_LET(intact, try_restore(version, *regions));
    if (!intact) continue;
    must_exceed_.reset();
    return std::optional(version.manifest->version);
  }
  return fail(EIO, "no version in {} is intact", quote(backing_directory(opened_.stream)));
}

Result<bool> Checkpoint::try_restore(const stage::Version& version,
                                     const std::vector<Region>& regions) {
  const auto plan = RestorePlan::make(*version.manifest, regions, group_->rank(), group_->size());
  Status restored = group_->agree(status_of(plan));
  if (restored) restored = group_->agree(plan->carry_out(version.directory));
  if (restored) return true;
  if (!is_damage(restored.error())) {
    return restored.error().within(fmt::format(
        "cannot restore version {} of {}", version.manifest->version, quote(opened_.stream.name)));
  }
  if (group_->rank() == 0) warn_of_damage(restored.error());
  return false;
}

Status Checkpoint::save(int64_t version) { return saver_.save(regions_to_save(version), version); }

Result<std::vector<Region>> Checkpoint::regions_to_save(int64_t version) const {
  if (version < 0) return fail(EINVAL, "version {} is negative", version);
  if (must_exceed_ && version <= *must_exceed_) {
    return fail(EEXIST,
                "{} has a version {} already, and this program has restored none; call "
                "ckpt_restore first, or open with fresh=yes to start over",
                quote(opened_.stream.name), *must_exceed_);
  }
  return regions_.all();
}

Status Checkpoint::wait_until_stored() { return group_->agree(saver_.await_stored()); }

Status Checkpoint::wait_until_drained() {
  TRY(wait_until_stored());
  return group_->from_first(
      [&] { return worker_.ask_until_true(AwaitDrain{opened_.stream, true}); });
}

Status Checkpoint::close() {
  TRY(wait_until_stored());
  return group_->from_first(
      [&] { return status_of(worker_.ask(AwaitDrain{opened_.stream, false})); });
}

}  // namespace cistern::ckpt

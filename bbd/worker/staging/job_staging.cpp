#include "bbd/worker/staging/job_staging.hpp"

#include "bbd/worker/client/markers.hpp"
#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "stage/copy/directives.hpp"
#include "stage/copy/leftovers.hpp"
#include "stage/copy/wildcards.hpp"

namespace cistern::worker {
namespace {

/// Returns the tag in the names of this buffer's temporary files. It differs between buffers, even
/// those of two clusters that share a file system, and does not reveal the key.
std::string tag_of(const Assignment& assignment) {
  return fmt::format("{}-{:08x}", to_string(assignment.id), crc32c(assignment.key));
}

std::vector<Staging> expanded_directives(const Plan& plan) {
  std::vector<Staging> all = plan.stage_out;
  all.insert(all.end(), plan.stage_in.begin(), plan.stage_in.end());
  return stage::with_expansions(all);
}

}  // namespace

JobStaging::JobStaging(Clock& clock, fabric::Rpc& rpc, const Assignment& assignment,
                       const stage::Trees& trees, metadata::Shard& shard, client::Stores& stores,
                       client::View& mount)
    : rpc_(rpc),
      plan_(assignment.plan),
      directives_(expanded_directives(plan_)),
      copy_pool_(clock, rpc, trees, assignment),
      context_{.clock = clock,
               .trees = trees,
               .copy_pool = copy_pool_,
               .options = {tag_of(assignment)},
               .directives = directives_},
      transfers_(context_, assignment.node),
      lazy_(context_, rpc, shard, stores, assignment) {
  if (plan_.stage_out.empty() && plan_.cache() == nullptr) return;
  change_notifier_ =
      std::make_unique<writeback::ChangeNotifier>(clock, mount.client, mount.names, directives_);
  if (std::ranges::any_of(directives_, &Staging::when_closed))
    close_drainer_ = std::make_unique<writeback::CloseDrainer>(context_, rpc, directives_);
}

void JobStaging::join() {
  lazy_.join();
  if (rpc_.epoch() != Epoch{1}) note_failed_attempt();  // A process may have died in a copy.
}

Task<Outcome> JobStaging::stage_in() {
  // What an earlier attempt staged in was not synced, so it can be kept only if no member has
  // rebooted or failed over.
  stage::Context context = context_;
  context.options.resumable = rpc_.epoch() != Epoch{1};
  for (uint32_t node = 0; node < rpc_.node_count(); ++node) {
    if (!rpc_.check_intact(NodeId{node}, Epoch{1})) context.options.resumable = false;
  }
  const Location no_redirect;
  Outcome outcome =
      co_await stage::run_directives(context, plan_.stage_in, plan_.facts, no_redirect);
  if (!outcome.failure.empty()) co_return outcome;
  const Status fits = co_await lazy_.check_room();
  if (!fits) outcome.failure = fits.error().message;
  co_return outcome;
}

void JobStaging::follow_job() {
  lazy_.follow_job();
  if (close_drainer_ && rpc_.self() == kLeader) close_drainer_->follow();
}

Task<Outcome> JobStaging::stage_out(const Location& redirect) {
  Outcome outcome = co_await transfers_.finish(redirect);
  const Status in_order = co_await drain_closed(redirect);
  if (!in_order) {
    outcome.add({.failure = prefixed("stage_out: ", in_order.error().message) +
                            "stage_out: when=closed holds back what was closed after that; a retry "
                            "with --destination saves all that it can"});
  }
  for (size_t index = 0; index < plan_.stage_out.size(); ++index) {
    if (!in_order && plan_.stage_out[index].when_closed) continue;
    outcome.add(co_await stage_out_once(index, redirect));
  }
  if (outcome.found_nothing) outcome.add(co_await check_leftovers(redirect));
  outcome.add(co_await lazy_.finish(redirect));
  co_return outcome;
}

/// A drain to another destination keeps no order: the stage_out directives copy all that is there.
Async<> JobStaging::drain_closed(const Location& redirect) {
  if (!close_drainer_) co_return kDone;
  if (redirect.empty()) co_return co_await close_drainer_->finish();
  co_await close_drainer_->stop();
  co_return kDone;
}

/// A retry may come days later, and must not undo what has been done at a destination since.
Task<Outcome> JobStaging::stage_out_once(size_t index, const Location& redirect) {
  const std::string marker = fmt::format("staged-out-{}", index);
  const Status done = co_await client::find_marker(context_.trees.buffer(), marker);
  if (done) co_return Outcome{};
  const std::span one(&plan_.stage_out.at(index), 1);
  stage::Context context = context_;
  context.options.resumable = true;
  Outcome outcome = co_await stage::run_directives(context, one, plan_.facts, redirect);
  // If the marker cannot be made, a retry only repeats the work.
  if (outcome.failure.empty() && !outcome.found_nothing)
    std::ignore = co_await client::create_marker(context_.trees.buffer(), marker);
  co_return outcome;
}

/// A stage_out that finds nothing may be mistyped, and then the job's results lie elsewhere.
Task<Outcome> JobStaging::check_leftovers(const Location& redirect) {
  const auto leftovers = co_await stage::describe_leftovers(context_.trees.buffer(), directives_);
  if (!leftovers) co_return Outcome{.failure = leftovers.error().message};
  if (redirect.empty() || leftovers->empty()) co_return Outcome{.leftovers = *leftovers};
  stage::Context context = context_;
  context.skips_saved = true;
  const Staging rescue{.source = Location::job_files(),
                       .destination = redirect.with_suffix("/buffer")};
  co_return co_await stage::transfer(context, rescue);
}

void JobStaging::describe(Usage& usage) const {
  usage.staged_in = copy_pool_.tally().staged_in;
  usage.staged_in.bytes += lazy_.bytes_read();
  usage.drained = copy_pool_.tally().drained;
}

}  // namespace cistern::worker

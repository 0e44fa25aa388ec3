#include "bbd/worker/staging/transfers.hpp"

#include "common/base/text.hpp"
#include "common/control/client.hpp"
#include "common/encoding/record_file.hpp"
#include "stage/copy/directives.hpp"

namespace cistern::worker {
namespace {

constexpr size_t kMaxTransfers = 65'536;
constexpr size_t kConcurrentTransfers = 8;

Location records_directory() { return join_path(Location::checkpoints(), ".transfers"); }

}  // namespace

Transfers::Transfers(const stage::Context& staging, NodeId self)
    : staging_(staging),
      self_(self),
      first_id_(static_cast<uint64_t>(staging.clock.wall_ns())),
      next_id_(first_id_),
      ended_(staging.clock),
      running_(staging.clock),
      permits_(staging.clock, kConcurrentTransfers) {}

void Transfers::serve(Service& applications, report::Meter* meter) {
  meter_ = meter;
  applications.add(this, &Transfers::start);
  applications.add(this, &Transfers::await);
}

Task<> Transfers::close() {
  closed_ = true;
  return running_.join();
}

Async<uint64_t> Transfers::start(const StartTransfer& request) {
  const Staging& staging = request.staging;
  const bool outward = staging.source.in_job_files() && staging.destination.on_backing();
  // A restore fetches a version from an object store into its checkpoint set's directory.
  const bool inward = staging.destination.in_job_files() ||
                      staging.destination.kind() == Location::Kind::kCheckpoints;
  if (!outward && !(inward && staging.source.on_backing())) {
    co_return fail(EINVAL, "a transfer goes between the buffer and backing storage");
  }
  if (outcomes_.size() >= kMaxTransfers)
    co_return fail(EAGAIN, "too many transfers are unfinished");
  const uint64_t id = next_id_++;
  if (outward && !closed_) CO_TRY(co_await record(id, staging));
  if (closed_) co_return fail(ESHUTDOWN, "the job has ended, and its buffer starts no transfer");
  outcomes_[id];
  running_.spawn(run(id, staging));
  co_return id;
}

Async<std::optional<Transfers::Warnings>> Transfers::await(const AwaitTransfer& request) {
  if (request.id < first_id_ || request.id >= next_id_) {
    co_return fail(EIO, "the buffer's worker was restarted; start the transfer again");
  }
  const report::Call waiting(request.wait ? meter_ : nullptr, report::Cause::kTransfers);
  const bool ended = co_await ended_.wait_for(request.wait ? kLongPoll : 0s, [&] {
    const auto found = outcomes_.find(request.id);
    return found == outcomes_.end() || found->second.has_value();
  });
  if (!ended) co_return std::optional<Warnings>();
  const auto entry = outcomes_.extract(request.id);
  const Result<Warnings> outcome = entry.empty() ? Warnings() : entry.mapped().value_or(Warnings());
  if (outcome) co_return std::optional(*outcome);
  const Location path = record_path(request.id);
  std::ignore = co_await staging_.trees.buffer().remove(path);
  co_return outcome.error();
}

Task<> Transfers::run(uint64_t id, Staging staging) {
  const Semaphore::Permit permit = co_await permits_.acquire();
  stage::Context context = staging_;
  context.options.tag += fmt::format("-{}-{:x}", raw(self_), id);
  const Result<Warnings> outcome = co_await stage::run_request(context, staging);
  const Location path = record_path(id);
  if (outcome && staging.source.in_job_files())
    std::ignore = co_await staging_.trees.buffer().remove(path);
  if (outcome && outcome->empty()) {
    outcomes_.erase(id);
  } else {
    outcomes_[id] = outcome;
  }
  ended_.notify_all();
}

Async<> Transfers::record(uint64_t id, const Staging& staging) {
  const Location directory = records_directory();
  const Location path = record_path(id);
  const Bytes bytes = pack_record(staging);
  CO_TRY(co_await stage::make_directories(staging_.trees.buffer(), directory));
  // The record is the target of a symbolic link, which takes no capacity. A stage-out is needed
  // most when the buffer is full.
  const std::string text(text_of(bytes));
  co_return co_await staging_.trees.buffer().make_symlink(text, path);
}

Task<Outcome> Transfers::finish(const Location& redirect) {
  const Location directory = records_directory();
  const auto names = co_await staging_.trees.buffer().list(directory);
  if (names.code() == ENOENT) co_return Outcome{};
  if (!names) co_return Outcome{.failure = names.error().message};
  Outcome whole;
  for (const std::string& name : *names) {
    const Location path = join_path(directory, name);
    whole.add(co_await run_recorded(path, redirect));
  }
  co_return whole;
}

Task<Outcome> Transfers::run_recorded(const Location& path, const Location& redirect) {
  const auto text = co_await staging_.trees.buffer().read_symlink(path);
  auto staging = text ? unpack_record<Staging>(bytes_of(*text), released::staging) : text.error();
  if (!staging) co_return Outcome{.failure = staging.error().message};
  staging->destination = redirected(staging->destination, redirect);
  staging->missing = IfMissing::kWarn;
  const auto outcome = co_await stage::run_request(staging_, *staging);
  if (!outcome) co_return Outcome{.failure = outcome.error().within("ckpt_stage_out").message};
  std::ignore = co_await staging_.trees.buffer().remove(path);
  co_return Outcome{.warnings = *outcome};
}

Location Transfers::record_path(uint64_t id) const {
  return join_path(records_directory(), fmt::format("{:016x}-{}", id, raw(self_)));
}

}  // namespace cistern::worker

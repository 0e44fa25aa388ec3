#include "bbd/checkpoint/intake.hpp"

#include <algorithm>

#include "common/control/client.hpp"
#include "common/plan/object_path.hpp"

namespace cistern::checkpoint {
namespace {

/// Fewer than the device has threads, so that the job's own files do not wait behind a save.
constexpr size_t kConcurrentParts = 3;
constexpr size_t kDigestsPerWorker = 2;

auto key_of(const PartId& part) {
  return std::tuple(directory_name(part.stream), part.sequence, part.rank);
}

}  // namespace

Intake::Intake(Clock& clock, Pool& pool, fabric::Rpc& rpc, stage::Tree& buffer,
               const Assignment& assignment)
    : clock_(clock),
      pool_(pool),
      rpc_(rpc),
      buffer_(buffer),
      assignment_(assignment),
      part_done_(clock),
      taking_(clock),
      storers_(clock, kConcurrentParts) {
  rpc.service().add(this, &Intake::settle);
  rpc.service().add(this, &Intake::digest);
}

void Intake::serve(Service& applications, report::Meter* meter) {
  meter_ = meter;
  applications.add(this, &Intake::describe);
  applications.add(this, &Intake::open);
  applications.add(this, &Intake::capture);
  applications.add(this, &Intake::await_part);
  applications.add(this, &Intake::await_drain);
  applications.add(this, &Intake::borrow);
  applications.add(this, &Intake::check_for_outage);
}

Task<> Intake::close() {
  closed_ = true;
  return taking_.join();
}

Result<BufferFacts> Intake::describe(const DescribeBuffer& /*request*/) {
  const Plan& plan = assignment_.plan;
  return BufferFacts{plan.checkpoint,
                     plan.bytes_per_node(assignment_.node_count) * assignment_.node_count};
}

Async<OpenedStream> Intake::open(const OpenStream& request) {
  CO_TRY(check_name(request.stream.name));
  if (!is_on_backing(request.stream.policy.destination)) co_return fail(EINVAL);
  const BeginStream begin{request.stream};
  CO_TRY_LET(warning, co_await rpc_.call(kLeader, begin));
  const Plan& plan = assignment_.plan;
  const bool mirrored =
      plan.protection_for(begin.stream.policy, assignment_.node_count) == Protection::kMirror;
  co_return OpenedStream{join_path(fs::kCheckpointsName, directory_name(begin.stream)), warning,
                         mirrored ? plan.partners(assignment_.node_count) : 0};
}

Status Intake::capture(const CapturePart& request, Caller& caller) {
  if (closed_) return fail(ESHUTDOWN, "the job has ended, and its buffer takes no more saves");
  if (!caller.attachment) return fail(EBADF, "a capture came without its arena");
  TRY(check_name(request.part.stream.name));
  const std::string directory = arrival_directory(request.part.stream, request.part.sequence);
  Part& part = parts_
                   .try_emplace(key_of(request.part),
                                Part{{clock_, pool_, buffer_, directory, request.part.stream.umask},
                                     rpc_.epoch()})
                   .first->second;
  if (part.busy || part.reported) {
    return fail(EBUSY, "another process is saving under the name {}",
                quote(request.part.stream.name));
  }
  part.busy = true;
  taking_.spawn(take(part, request, std::move(caller.attachment)));
  return kDone;
}

Async<bool> Intake::await_part(const AwaitPart& request) {
  report::Call waiting(meter_, report::Cause::kSaves);
  const PartKey key = key_of(request.part);
  const bool idle = co_await part_done_.wait_for(kLongPoll, [&] {
    const auto part = parts_.find(key);
    return part == parts_.end() || !part->second.busy;
  });
  if (!idle) co_return false;
  if (const auto part = parts_.find(key); part != parts_.end()) {
    const Status stored = part->second.stored;
    if (part->second.reported) parts_.erase(part);
    waiting.end(stored.code());
    CO_TRY(stored);
    co_return true;
  }
  const AwaitDrain question{request.part.stream};
  CO_TRY_LET(news, co_await await_drain(question));
  if (news.committed_sequence == request.part.sequence) co_return true;
  co_return fail(EIO,
                 "the save was lost: the buffer's worker was restarted, or the checkpoint was "
                 "opened again elsewhere");
}

Async<DrainNews> Intake::await_drain(const AwaitDrain& request) {
  const report::Call waiting(request.wait ? meter_ : nullptr, report::Cause::kTransfers);
  const DrainState question{request};
  co_return co_await rpc_.call(kLeader, question);
}

Async<SegmentLoan> Intake::borrow(const BorrowSegment& request, Caller& caller) {
  if (!request.path.starts_with(join_path(fs::kCheckpointsName, ""))) co_return fail(EINVAL);
  const std::string path =
      std::string(fs::kCheckpointsPath) + request.path.substr(fs::kCheckpointsName.size());
  CO_TRY_LET(loan, co_await buffer_.lend(path, request.offset));
  caller.reply_attachment = std::move(loan.file);
  co_return SegmentLoan{loan.length, loan.offset};
}

// NOLINTNEXTLINE(readability-make-member-function-const): Service takes no const handlers.
Status Intake::check_for_outage(const CheckForOutage& request) {
  if (rpc_.last_outage_ns() < request.since_ns) return kDone;
  return fail(ETIMEDOUT,
              "a node of the buffer has not answered, so a newer version may be intact; try again, "
              "or requeue the job");
}

Async<> Intake::settle(const Settle& request) {
  const std::string name = directory_name(request.stream);
  const auto in_stream = [&](const auto& part) { return std::get<0>(part.first) == name; };
  const auto busy = [&](const auto& part) { return in_stream(part) && part.second.busy; };
  const bool idle =
      co_await part_done_.wait_for(kLongPoll, [&] { return std::ranges::none_of(parts_, busy); });
  if (!idle) co_return fail(EAGAIN, "an earlier save is still being stored");
  std::erase_if(parts_, in_stream);  // Their ranks died without asking.
  co_return kDone;
}

Async<std::vector<uint32_t>> Intake::digest(const stage::Digest& range) {
  return stage::digest(pool_, buffer_, range);
}

Task<> Intake::take(Part& part, CapturePart captured, Fd arena) {
  const Instant handed_over = clock_.now();
  for (const ArenaRange& range : captured.ranges) {
    part.bytes += range.size;
    saved_bytes_ += range.size;
  }
  if (part.stored) part.stored = captured.captured;
  if (part.stored && captured.adopts_files) part.stored = co_await adopt_files(part);
  if (part.stored) part.stored = co_await store(part, captured, arena.get());
  if (captured.last) {
    PartStored report{captured.part, captured.part_count, part.bytes};
    if (part.stored) {
      report.files = co_await finish(part, captured.part);
    } else {
      report.files = part.stored.error();
    }
    report.age_ns = (clock_.now() - handed_over).count();
    part.stored = co_await rpc_.call(kLeader, report);
    part.reported = true;
  }
  part.busy = false;
  part_done_.notify_all();
}

Async<> Intake::adopt_files(Part& part) {
  const stage::Digester digester = std::bind_front(&Intake::digest_at_holder, this);
  CO_TRY(co_await part.arrival.adopt_files(digester, kDigestsPerWorker * rpc_.node_count()));
  // Any node may have written them.
  const store::Sync data;
  const meta::Sync metadata;
  CO_TRY(co_await rpc_.call_all(data));
  co_return status_of(co_await rpc_.call_all(metadata));
}

Async<std::vector<ManifestFile>> Intake::finish(Part& part, const PartId& id) {
  auto files = co_await part.arrival.finish();
  if (files.code() == ENOSPC) {  // For its copies.
    const AwaitRoom request{id.stream};
    CO_TRY(co_await rpc_.call(kLeader, request));
    files = co_await part.arrival.finish();
  }
  for (uint32_t node = 0; node < rpc_.node_count(); ++node) {
    CO_TRY(rpc_.check_intact(NodeId{node}, part.begun));
  }
  co_return files;
}

Async<> Intake::store(Part& part, const CapturePart& captured, int arena) {
  for (bool retried = false;; retried = true) {
    Semaphore::Permit turn = co_await storers_.acquire();
    const Status stored = co_await part.arrival.store(captured.ranges, arena);
    if (stored.code() != ENOSPC || retried) co_return stored;
    turn.reset();
    const AwaitRoom request{captured.part.stream};
    CO_TRY(co_await rpc_.call(kLeader, request));
  }
}

Async<std::vector<uint32_t>> Intake::digest_at_holder(const stage::Digest& range) {
  const auto holder = co_await buffer_.holder(range.path, range.offset);
  co_return co_await rpc_.call(holder.value_or(rpc_.self()), range);
}

}  // namespace cistern::checkpoint

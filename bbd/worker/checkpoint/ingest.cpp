#include "bbd/worker/checkpoint/ingest.hpp"

#include <algorithm>

#include "common/control/client.hpp"

namespace cistern::checkpoint {
namespace {

constexpr size_t kDigestsPerWorker = 2;

auto key_of(const PartId& part) {
  return std::tuple(directory_name(part.checkpoint_set), part.sequence, part.rank);
}

}  // namespace

Ingest::Ingest(Clock& clock, ThreadPool& pool, fabric::Rpc& rpc, stage::BufferFileSystem& buffer,
               const Assignment& assignment)
    : clock_(clock),
      pool_(pool),
      rpc_(rpc),
      buffer_(buffer),
      assignment_(assignment),
      part_done_(clock),
      ingesting_(clock),
      // Fewer than the lanes have threads, so that the job's other I/O does not wait behind a save.
      store_permits_(clock, 2 + pool.cores()) {
  rpc.service().add(this, &Ingest::settle);
  rpc.service().add(this, &Ingest::digest);
}

void Ingest::serve(Service& applications, report::Meter* meter) {
  meter_ = meter;
  applications.add(this, &Ingest::describe);
  applications.add(this, &Ingest::open);
  applications.add(this, &Ingest::capture);
  applications.add(this, &Ingest::await_part);
  applications.add(this, &Ingest::await_drain);
  applications.add(this, &Ingest::open_segment);
  applications.add(this, &Ingest::check_for_outage);
}

Task<> Ingest::close() {
  closed_ = true;
  return ingesting_.join();
}

Result<BufferFacts> Ingest::describe(const DescribeBuffer& /*request*/) {
  const Plan& plan = assignment_.plan;
  return BufferFacts{plan.checkpoint,
                     plan.bytes_per_node(assignment_.node_count) * assignment_.node_count};
}

Async<OpenedSet> Ingest::open(const OpenSet& request) {
  CO_TRY(check_name(request.checkpoint_set.name));
  if (!request.checkpoint_set.policy.destination.on_backing()) co_return fail(EINVAL);
  const BeginSet begin{request.checkpoint_set};
  CO_TRY_LET(warning, co_await rpc_.call(kLeader, begin));
  const Plan& plan = assignment_.plan;
  const bool mirrored = plan.protection_for(begin.checkpoint_set.policy, assignment_.node_count) ==
                        Protection::kMirror;
  co_return OpenedSet{join_path(client::kCheckpointsName, directory_name(begin.checkpoint_set)),
                      warning, mirrored ? plan.replica_count(assignment_.node_count) : 0};
}

Status Ingest::capture(const CapturePart& request, Caller& caller) {
  if (closed_) return fail(ESHUTDOWN, "the job has ended, and its buffer takes no more saves");
  if (!caller.passed_fd) return fail(EBADF, "a capture came without its arena");
  TRY(check_name(request.part.checkpoint_set.name));
  const Location directory = pending_directory(request.part.checkpoint_set, request.part.sequence);
  PartState& part =
      parts_
          .try_emplace(key_of(request.part), PartState{{clock_, pool_, buffer_, directory,
                                                        request.part.checkpoint_set.umask},
                                                       rpc_.epoch()})
          .first->second;
  if (part.busy || part.reported) {
    return fail(EBUSY, "another process is saving under the name {}",
                quote(request.part.checkpoint_set.name));
  }
  part.busy = true;
  ingesting_.spawn(ingest_capture(part, request, std::move(caller.passed_fd)));
  return kDone;
}

Async<bool> Ingest::await_part(const AwaitPart& request) {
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
  const AwaitDrain question{request.part.checkpoint_set};
  CO_TRY_LET(news, co_await await_drain(question));
  if (news.committed_sequence == request.part.sequence) co_return true;
  co_return fail(EIO,
                 "the save was lost: the buffer's worker was restarted, or the checkpoint was "
                 "opened again elsewhere");
}

Async<DrainStatus> Ingest::await_drain(const AwaitDrain& request) {
  const report::Call waiting(request.wait ? meter_ : nullptr, report::Cause::kTransfers);
  const DrainState question{request};
  co_return co_await rpc_.call(kLeader, question);
}

Async<SegmentLocation> Ingest::open_segment(const OpenSegment& request, Caller& caller) {
  if (!request.path.starts_with(join_path(client::kCheckpointsName, ""))) co_return fail(EINVAL);
  const Location path =
      Location::checkpoints().with_suffix(request.path.substr(client::kCheckpointsName.size()));
  CO_TRY_LET(segment, co_await buffer_.open_segment(path, request.offset));
  caller.reply_fd = std::move(segment.file);
  co_return SegmentLocation{segment.length, segment.offset};
}

// NOLINTNEXTLINE(readability-make-member-function-const): Service takes no const handlers.
Status Ingest::check_for_outage(const CheckForOutage& request) {
  if (rpc_.last_outage_ns() < request.since_ns) return kDone;
  return fail(ETIMEDOUT,
              "a node of the buffer has not answered, so a newer version may be intact; try again, "
              "or requeue the job");
}

Async<> Ingest::settle(const Settle& request) {
  const std::string name = directory_name(request.checkpoint_set);
  const auto in_set = [&](const auto& part) { return std::get<0>(part.first) == name; };
  const auto busy = [&](const auto& part) { return in_set(part) && part.second.busy; };
  const bool idle =
      co_await part_done_.wait_for(kLongPoll, [&] { return std::ranges::none_of(parts_, busy); });
  if (!idle) co_return fail(EAGAIN, "an earlier save is still being stored");
  std::erase_if(parts_, in_set);  // Their ranks died without asking for the outcome.
  co_return kDone;
}

Async<std::vector<uint32_t>> Ingest::digest(const stage::Digest& range) {
  return stage::digest(pool_, buffer_, range);
}

Task<> Ingest::ingest_capture(PartState& part, CapturePart captured, Fd arena) {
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

Async<> Ingest::adopt_files(PartState& part) {
  const stage::Digester digester = std::bind_front(&Ingest::digest_at_primary, this);
  CO_TRY(co_await part.pending.adopt_files(digester, kDigestsPerWorker * rpc_.node_count()));
  // Any node may have written the files, so every store and shard must sync.
  const store::Sync data;
  const metadata::Sync metadata;
  CO_TRY(co_await rpc_.call_all(data));
  co_return status_of(co_await rpc_.call_all(metadata));
}

Async<std::vector<ManifestFile>> Ingest::finish(PartState& part, const PartId& id) {
  auto files = co_await part.pending.finish();
  if (files.code() == ENOSPC) {  // There was no room for the replicas.
    const AwaitRoom request{id.checkpoint_set};
    CO_TRY(co_await rpc_.call(kLeader, request));
    files = co_await part.pending.finish();
  }
  for (uint32_t node = 0; node < rpc_.node_count(); ++node) {
    CO_TRY(rpc_.check_intact(NodeId{node}, part.begun));
  }
  co_return files;
}

Async<> Ingest::store(PartState& part, const CapturePart& captured, int arena) {
  for (bool retried = false;; retried = true) {
    Semaphore::Permit permit = co_await store_permits_.acquire();
    const Status stored = co_await part.pending.store(captured.ranges, arena);
    if (stored.code() != ENOSPC || retried) co_return stored;
    permit.reset();
    const AwaitRoom request{captured.part.checkpoint_set};
    CO_TRY(co_await rpc_.call(kLeader, request));
  }
}

Async<std::vector<uint32_t>> Ingest::digest_at_primary(const stage::Digest& range) {
  const auto primary = co_await buffer_.primary_at(range.path, range.offset);
  co_return co_await rpc_.call(primary.value_or(rpc_.self()), range);
}

}  // namespace cistern::checkpoint

#include "bbd/checkpoint/intake.hpp"

#include <algorithm>

#include "common/control/client.hpp"

namespace cistern::checkpoint {
namespace {

auto key_of(const PartId& part) {
  return std::tuple(directory_name(part.stream), part.sequence, part.rank);
}

Result<uint32_t> read_chunk(int arena, uint64_t offset, ByteSpan into) {
  TRY_LET(length, read_at(arena, offset, into));
  if (length != into.size()) return fail(EINVAL, "the arena is shorter than the part in it");
  return crc32c(into);
}

}  // namespace

Intake::Intake(Clock& clock, Pool& pool, fabric::Rpc& rpc, stage::Tree& buffer,
               std::optional<CheckpointPolicy> directive, std::string mount_point)
    : pool_(pool),
      rpc_(rpc),
      buffer_(buffer),
      directive_(std::move(directive)),
      mount_point_(std::move(mount_point)),
      part_done_(clock),
      taking_(clock) {
  rpc.service().add(this, &Intake::settle);
}

void Intake::serve(Service& applications) {
  applications.add(this, &Intake::open);
  applications.add(this, &Intake::capture);
  applications.add(this, &Intake::await_part);
  applications.add(this, &Intake::await_drain);
}

Task<> Intake::close() {
  closed_ = true;
  return taking_.join();
}

Async<OpenedStream> Intake::open(const OpenStream& request) {
  CO_TRY(check_name(request.name));
  CheckpointPolicy policy = directive_.value_or(CheckpointPolicy{request.fallback_destination});
  if (!request.destination.empty()) policy.destination = request.destination;
  policy.keep = request.keep.value_or(policy.keep);
  if (!policy.destination.starts_with('/')) {
    co_return fail(EINVAL,
                   "checkpoints have no destination; add '#BB checkpoint destination=DIR' "
                   "to the job script, or set CISTERN_CKPT_DIR");
  }
  const BeginStream begin{{request.name, policy, request.umask}};
  CO_TRY(co_await rpc_.call(kLeader, begin));
  co_return OpenedStream{begin.stream, fmt::format("{}/{}/{}", mount_point_, fs::kCheckpointsName,
                                                   directory_name(begin.stream))};
}

Status Intake::capture(const CapturePart& request, Caller& caller) {
  if (closed_) return fail(ESHUTDOWN, "the job has ended, and its buffer takes no more saves");
  if (!caller.attachment) return fail(EBADF, "a capture came without its arena");
  for (const ArenaFile& file : request.files) TRY(check_name(file.name));
  if (!parts_.try_emplace(key_of(request.part)).second) {
    return fail(EBUSY, "another process is saving under the name {}",
                quote(request.part.stream.name));
  }
  taking_.spawn(take(request, std::move(caller.attachment)));
  return kDone;
}

Async<bool> Intake::await_part(const AwaitPart& request) {
  const PartKey key = key_of(request.part);
  const bool done = co_await part_done_.wait_for(kLongPoll, [&] {
    const auto part = parts_.find(key);
    return part == parts_.end() || part->second.has_value();
  });
  if (!done) co_return false;
  const Status lost = fail(EIO,
                           "the save was lost: the buffer's worker was restarted, or the "
                           "checkpoint was opened again elsewhere");
  const auto part = parts_.extract(key);
  CO_TRY(part.empty() ? lost : part.mapped().value_or(lost));
  co_return true;
}

Async<bool> Intake::await_drain(const AwaitDrain& request) {
  const DrainState question{request};
  return rpc_.call(kLeader, question);
}

Async<> Intake::settle(const Settle& request) {
  const std::string name = directory_name(request.stream);
  const auto in_stream = [&](const auto& part) { return std::get<0>(part.first) == name; };
  const auto in_progress = [&](const auto& part) { return in_stream(part) && !part.second; };
  while (std::ranges::any_of(parts_, in_progress)) co_await part_done_.wait();
  std::erase_if(parts_, in_stream);  // Their ranks died without asking.
  co_return kDone;
}

Task<> Intake::take(CapturePart captured, Fd arena) {
  PartStored report{.part = captured.part, .rank_count = captured.rank_count};
  for (const ArenaFile& file : captured.files) report.bytes += file.size;
  report.files = co_await store_files(captured, arena.get());
  const Status reported = co_await rpc_.call(kLeader, report);
  parts_[key_of(captured.part)] = reported;
  part_done_.notify_all();
}

Async<std::vector<ManifestFile>> Intake::store_files(const CapturePart& captured, int arena) {
  const std::string directory = arrival_directory(captured.part.stream, captured.part.sequence);
  CO_TRY(co_await stage::make_directories(buffer_, directory));
  std::vector<ManifestFile> files;
  for (const ArenaFile& file : captured.files) {
    CO_TRY_LET(stored, co_await store_file(directory, file, arena));
    if (file.name != kManifestName) files.push_back(std::move(stored));
  }
  CO_TRY(co_await buffer_.sync_directory(directory));
  co_return files;
}

Async<ManifestFile> Intake::store_file(const std::string& directory, const ArenaFile& file,
                                       int arena) {
  CO_TRY_LET(target,
             co_await buffer_.open(join_path(directory, file.name), stage::Access::kCreate));
  ManifestFile stored{file.name, file.size, {}};
  Bytes buffer(std::min(file.size, kChunkBytes));
  for (uint64_t at = 0; at < file.size; at += kChunkBytes) {
    const ByteSpan chunk = ByteSpan(buffer).first(std::min(file.size - at, kChunkBytes));
    CO_TRY_LET(checksum,
               co_await pool_.run([&] { return read_chunk(arena, file.offset + at, chunk); }));
    stored.checksums.push_back(checksum);
    CO_TRY(co_await target->write(at, chunk));
  }
  co_return stored;
}

}  // namespace cistern::checkpoint

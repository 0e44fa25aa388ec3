#include "tests/sim/workload.hpp"

#include <sys/stat.h>

#include "bbd/runtime/log.hpp"
#include "common/manifest.hpp"
#include "common/shared_memory.hpp"

namespace cistern::sim {
namespace {

constexpr size_t kMaxFiles = 40;

template <class Request>
Async<typename Request::Reply> ask(Process& process, Request request, Fd attachment = {}) {
  Caller caller{.attachment = std::move(attachment)};
  const Bytes encoded = encode_request(request);
  const Bytes reply = co_await process.applications.handle(encoded, caller);
  co_return fakes::must(wire::decode<Result<typename Request::Reply>>(reply));
}

}  // namespace

std::string contents_of(uint32_t file) {
  const uint32_t mixed = file * 2'654'435'761U;
  return fmt::format("{} ", file) +
         fakes::pattern((mixed >> 8U) % (file % 4 == 0 ? 150'000 : 5000), file);
}

std::string part_of(uint64_t sequence, uint32_t rank) {
  return contents_of(static_cast<uint32_t>(1'000'000 + (sequence * 16) + rank));
}

Task<> Workload::use_files(Process& process) {
  constexpr std::array kUses{
      &Workload::make_directory, &Workload::move_directory, &Workload::write_file,
      &Workload::write_file,     &Workload::write_file,     &Workload::move_file,
      &Workload::remove_file,    &Workload::replace_file,   &Workload::read_file,
      &Workload::read_file,      &Workload::overwrite_file};
  busy_.insert(&process);
  while (!stopped_) {
    const auto use = places_.size() > kMaxFiles ? &Workload::remove_file
                                                : kUses.at(cluster_.below(kUses.size()));
    std::ignore = co_await (this->*use)(process);
    co_await sleep_for(process.life, 1ms * cluster_.below(cluster_.below(4) == 0 ? 20'000 : 100));
  }
  busy_.erase(busy_.find(&process));
}

Task<> Workload::save_checkpoints(Process& process) {
  busy_.insert(&process);
  while (!stopped_) {
    const std::vector<Process*> survivors = cluster_.survivors();
    if (!survivors.empty() && survivors.front() == &process) std::ignore = co_await save(process);
    co_await sleep_for(process.life, 1ms * cluster_.below(20'000));
  }
  busy_.erase(busy_.find(&process));
}

bool Workload::is_idle() const {
  return std::ranges::none_of(cluster_.survivors(),
                              [this](const Process* process) { return busy_.contains(process); });
}

Async<> Workload::make_directory(Process& process) {
  const fs::Place place{any_directory(), fmt::format("d{}", ++numbers_issued_)};
  const Epoch epoch = process.engine->rpc().epoch();
  CO_TRY_LET(made, co_await process.engine->names().make_directory(place, 0755));
  CO_TRY(co_await process.engine->contents().sync(place.directory, epoch));
  directories_.push_back(made.inode);
  directory_places_[made.inode] = place;
  co_return kDone;
}

Async<> Workload::move_directory(Process& process) {
  const InodeId moved = any_directory();
  if (moved == meta::kFilesRoot) co_return kDone;
  const fs::Place from = directory_places_[moved];
  const fs::Place to{any_directory(), from.name};
  CO_TRY(co_await process.engine->names().rename(from, to, fs::IfTaken::kFail));
  directory_places_[moved] = to;
  co_return kDone;
}

Async<> Workload::write(Process& process, uint32_t file, const fs::Place& place, bool sync) {
  worker::Engine& engine = *process.engine;
  const meta::Create request{
      .directory = place.directory, .name = place.name, .mode = S_IFREG | 0644, .open = true};
  CO_TRY_LET(made, co_await engine.names().create(request));
  const std::string contents = contents_of(file);
  Status done = kDone;
  for (ByteView rest = bytes_of(contents); done && !rest.empty();) {
    const ByteView piece = rest.first(std::min<size_t>(rest.size(), 1 + cluster_.below(60'000)));
    const auto written =
        co_await engine.contents().write(made.inode, contents.size() - rest.size(), piece);
    done = status_of(written);
    if (written) rest = rest.subspan(*written);
  }
  if (done && sync) done = co_await engine.contents().sync(made.inode);
  std::ignore = co_await engine.client().files.close(made.inode);
  log::info("n{} writes {}{}: {}", process.node, file, sync ? " and syncs" : "",
            done ? "done" : done.error().message);
  co_return done;
}

Async<> Workload::write_file(Process& process) {
  const uint32_t file = ++numbers_issued_;
  const fs::Place place{any_directory(), std::to_string(file)};
  const bool sync = cluster_.below(4) != 0;
  CO_TRY(co_await write(process, file, place, sync));
  if (sync) promises.kept.insert(file);
  places_[file] = place;
  co_return kDone;
}

Async<> Workload::write_large_file(Process& process) {
  while (contents_of(numbers_issued_ + 1).size() < 2 * store::kBlockBytes) ++numbers_issued_;
  return write_file(process);
}

std::pair<uint32_t, fs::Place> Workload::take_file() {
  if (places_.empty()) return {};
  const auto taken = places_.extract(std::next(places_.begin(), cluster_.below(places_.size())));
  return {taken.key(), taken.mapped()};
}

/// It may fail, and never gives other bytes than were written, or fewer than were synced.
Async<> Workload::read_file(Process& process) {
  if (places_.empty()) co_return kDone;
  const auto [file, place] = *std::next(places_.begin(), cluster_.below(places_.size()));
  CO_TRY_LET(found, co_await process.engine->names().lookup(place));
  const std::string contents = contents_of(file);
  Bytes bytes(contents.size());
  CO_TRY_LET(length, co_await process.engine->contents().read(found.inode, 0, bytes));
  bytes.resize(length);
  invariant(contents.starts_with(text_of(bytes)), "a read gives what was written");
  invariant(length == contents.size() || !promises.kept.contains(file), "a synced file is whole");
  co_return kDone;
}

/// With the bytes that it has already. Until those are synced too, the file may lose them.
Async<> Workload::overwrite_file(Process& process) {
  const auto [file, place] = take_file();
  if (!promises.kept.contains(file)) {
    if (file != 0) places_[file] = place;
    co_return kDone;
  }
  worker::Engine& engine = *process.engine;
  CO_TRY_LET(found, co_await engine.names().lookup(place));
  CO_TRY(co_await engine.client().files.open(found.inode));
  promises.kept.erase(file);
  const std::string contents = contents_of(file);
  const size_t offset = cluster_.below(contents.size());
  const ByteView piece =
      bytes_of(contents).subspan(offset, 1 + cluster_.below(contents.size() - offset));
  Status done = status_of(co_await engine.contents().write(found.inode, offset, piece));
  if (done) done = co_await engine.contents().sync(found.inode);
  std::ignore = co_await engine.client().files.close(found.inode);
  log::info("n{} overwrites {}: {}", process.node, file, done ? "done" : done.error().message);
  if (done) promises.kept.insert(file);
  places_[file] = place;
  co_return done;
}

Async<> Workload::move_file(Process& process) {
  const auto [file, from] = take_file();
  if (file == 0) co_return kDone;
  const fs::Place to{any_directory(), from.name};
  CO_TRY(co_await process.engine->names().rename(from, to, fs::IfTaken::kReplace));
  places_[file] = to;
  co_return kDone;
}

Async<> Workload::remove_file(Process& process) {
  const auto [file, place] = take_file();
  if (file == 0) co_return kDone;
  promises.kept.erase(file);
  const Epoch epoch = process.engine->rpc().epoch();
  CO_TRY(co_await process.engine->names().remove(place, fs::Removing::kFile));
  CO_TRY(co_await process.engine->contents().sync(place.directory, epoch));
  promises.removed.insert(file);
  co_return kDone;
}

/// The old file or the new one must be there, whether or not the directory is synced.
Async<> Workload::replace_file(Process& process) {
  const uint32_t file = ++numbers_issued_;
  const fs::Place draft{meta::kFilesRoot, std::to_string(file)};
  const fs::Place place{meta::kFilesRoot, fmt::format("current-{}", process.node)};
  CO_TRY(co_await write(process, file, draft, true));
  const Epoch epoch = process.engine->rpc().epoch();
  CO_TRY(co_await process.engine->names().rename(draft, place, fs::IfTaken::kReplace));
  if (cluster_.below(2) == 0) co_return kDone;
  CO_TRY(co_await process.engine->contents().sync(place.directory, epoch));
  promises.current[place.name] = file;
  co_return kDone;
}

Async<> Workload::save(Process& process) {
  const OpenStream open{{"job", cluster_.record.job.plan->checkpoint.value_or(CheckpointPolicy{})}};
  CO_TRY(co_await ask(process, open));
  std::vector<Process*> ranks = cluster_.survivors();
  std::erase_if(ranks, [](const Process* rank) { return rank->engine == nullptr; });
  // Small parts are drained in batches, each by the holder of its first. On the leader, that
  // would take no messages, and make a small job look cheaper than a large one.
  std::ranges::reverse(ranks);
  const uint64_t sequence = ++sequences_issued_;
  const auto count = promises.part_counts[sequence] = static_cast<uint32_t>(ranks.size());
  const auto outcomes = std::make_shared<std::vector<Status>>();
  for (uint32_t rank = 0; rank < count; ++rank) {
    const CapturePart request{{open.stream, sequence, static_cast<int64_t>(sequence), rank}, count};
    detach(save_part(*ranks[rank], request, outcomes));
  }
  const auto is_alive = [](const Process* rank) { return rank->life.alive; };
  while (outcomes->size() < count && std::ranges::all_of(ranks, is_alive))
    co_await sleep_for(process.life, 10ms);
  for (const Status& outcome : *outcomes) CO_TRY(outcome);
  if (outcomes->size() < count || count == 0) co_return fail(EIO, "a rank died");
  const AwaitDrain question{open.stream};
  CO_TRY_LET(news, co_await ask(process, question));
  if (news.committed_sequence < sequence) co_return fail(EIO, "the leader was replaced");
  log::info("save {} is committed", sequence);
  promises.committed = std::max(promises.committed, sequence);
  co_return kDone;
}

Task<> Workload::save_part(Process& process, CapturePart request,
                           std::shared_ptr<std::vector<Status>> outcomes) {
  const std::string part = part_of(request.part.sequence, request.part.rank);
  const std::string draft(text_of(wire::encode(Manifest{.name = "job"})));
  Fd arena = fakes::must(open_shared_memory("arena"));
  fakes::must(write_at(arena.get(), 0, bytes_of(part + draft)));
  request.ranges.push_back({fmt::format("data{}", request.part.rank), 0, 0, part.size()});
  if (request.part.rank == 0) request.ranges.push_back({kDraftName, 0, part.size(), draft.size()});
  auto capturing = ask(process, request, std::move(arena));
  Status saved = co_await capturing;
  const AwaitPart question{request.part};
  for (bool stored = false; saved && !stored;) {
    const auto answer = co_await ask(process, question);
    saved = status_of(answer);
    stored = answer && *answer;
  }
  outcomes->push_back(saved);
}

}  // namespace cistern::sim

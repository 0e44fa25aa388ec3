#include "tests/sim/workload.hpp"

#include <sys/stat.h>

#include "common/checkpoint/manifest.hpp"
#include "common/runtime/log.hpp"
#include "common/system/shared_memory.hpp"

namespace cistern::sim {
namespace {

constexpr size_t kMaxFiles = 40;

template <class Request>
Async<typename Request::Reply> ask(Process& process, Request request, Fd passed_fd = {}) {
  Caller caller{.passed_fd = std::move(passed_fd)};
  const Bytes encoded = encode_request(request);
  const Bytes reply = co_await process.applications.handle(encoded, caller);
  co_return fakes::must(wire::decode<Result<typename Request::Reply>>(reply));
}

}  // namespace

void Workload::provide_input(const std::string& directory, uint32_t count) {
  while (count-- > 0) {
    const uint32_t file = ++numbers_issued_;
    const std::string name = std::to_string(file);
    expected.kept[file] = {.versions = {contents_of(file)}};
    cluster_.pfs.put(join_path(directory, name), expected.kept[file].versions.front());
    dentries_[file] = {metadata::kFilesRoot, name};
  }
}

Task<> Workload::use_files(Process& process) {
  constexpr std::array kUses{
      &Workload::make_directory, &Workload::move_directory, &Workload::write_file,
      &Workload::write_file,     &Workload::write_file,     &Workload::move_file,
      &Workload::remove_file,    &Workload::replace_file,   &Workload::read_file,
      &Workload::read_file,      &Workload::change_file,    &Workload::change_file};
  busy_.insert(&process);
  while (!stopped_) {
    const auto use = dentries_.size() > kMaxFiles ? &Workload::remove_file
                                                  : kUses.at(cluster_.below(kUses.size()));
    std::ignore = co_await (this->*use)(process);
    co_await sleep_for(process.clock, 1ms * cluster_.below(cluster_.below(4) == 0 ? 20'000 : 100));
  }
  busy_.erase(busy_.find(&process));
}

Task<> Workload::save_checkpoints(Process& process) {
  busy_.insert(&process);
  while (!stopped_) {
    const std::vector<Process*> survivors = cluster_.survivors();
    if (!survivors.empty() && survivors.front() == &process) std::ignore = co_await save(process);
    co_await sleep_for(process.clock, 1ms * cluster_.below(20'000));
  }
  busy_.erase(busy_.find(&process));
}

bool Workload::is_idle() const {
  return std::ranges::none_of(cluster_.survivors(),
                              [this](const Process* process) { return busy_.contains(process); });
}

Async<> Workload::make_directory(Process& process) {
  const client::Dentry dentry{any_directory(), fmt::format("d{}", ++numbers_issued_)};
  const Epoch epoch = process.engine->rpc().epoch();
  CO_TRY_LET(made, co_await process.engine->names().make_directory(dentry, 0755));
  CO_TRY(co_await process.engine->contents().sync(dentry.directory, epoch));
  directories_.push_back(made.inode);
  directory_dentries_[made.inode] = dentry;
  co_return kDone;
}

Async<> Workload::move_directory(Process& process) {
  const InodeId moved = any_directory();
  if (moved == metadata::kFilesRoot) co_return kDone;
  const client::Dentry from = directory_dentries_[moved];
  const client::Dentry to{any_directory(), from.name};
  CO_TRY(co_await process.engine->names().rename(from, to, client::IfTaken::kFail));
  directory_dentries_[moved] = to;
  co_return kDone;
}

Async<> Workload::write_in_pieces(Process& process, InodeId file, uint64_t offset,
                                  std::string_view bytes) {
  while (!bytes.empty()) {
    const ByteView piece = bytes_of(bytes.substr(0, 1 + cluster_.below(60'000)));
    CO_TRY_LET(written, co_await process.engine->contents().write(file, offset, piece));
    bytes.remove_prefix(written);
    offset += written;
  }
  co_return kDone;
}

Async<> Workload::write(Process& process, uint32_t file, const client::Dentry& dentry, bool sync) {
  worker::Engine& engine = *process.engine;
  const metadata::Create request{
      .directory = dentry.directory, .name = dentry.name, .mode = S_IFREG | 0644, .open = true};
  CO_TRY_LET(made, co_await engine.names().create(request));
  const std::string contents = contents_of(file);
  Status done = co_await write_in_pieces(process, made.inode, 0, contents);
  if (done && sync) done = co_await engine.contents().sync(made.inode);
  if (done) done = co_await engine.client().files.flush_and_check(made.inode);
  std::ignore = co_await engine.client().files.close(made.inode);
  log::info("n{} writes {}{}: {}", process.node, file, sync ? " and syncs" : "",
            done ? "done" : done.error().message);
  co_return done;
}

Async<> Workload::write_file(Process& process) {
  const uint32_t file = ++numbers_issued_;
  const client::Dentry dentry{any_directory(), std::to_string(file)};
  const bool sync = cluster_.below(4) != 0;
  CO_TRY(co_await write(process, file, dentry, sync));
  if (sync) expected.kept[file] = {.versions = {contents_of(file)}};
  dentries_[file] = dentry;
  co_return kDone;
}

Async<> Workload::write_large_file(Process& process) {
  while (contents_of(numbers_issued_ + 1).size() < 2 * store::kBlockBytes) ++numbers_issued_;
  return write_file(process);
}

std::pair<uint32_t, client::Dentry> Workload::take_file() {
  if (dentries_.empty()) return {};
  const auto taken =
      dentries_.extract(std::next(dentries_.begin(), cluster_.below(dentries_.size())));
  return {taken.key(), taken.mapped()};
}

/// A read may fail, but must never return bytes that the model does not allow.
Async<> Workload::read_file(Process& process) {
  if (dentries_.empty()) co_return kDone;
  const auto [file, dentry] = *std::next(dentries_.begin(), cluster_.below(dentries_.size()));
  std::optional<FileModel> model;
  if (expected.kept.contains(file)) model = expected.kept.at(file);
  const uint64_t changes = changes_begun_[file];
  CO_TRY_LET(found, co_await process.engine->names().lookup(dentry));
  std::string bytes(found.size + 1, '\0');
  const ByteSpan into = std::as_writable_bytes(std::span(bytes));
  CO_TRY_LET(length, co_await process.engine->contents().read(found.inode, 0, into));
  // The file was changed during the read, or this node no longer gets recalls.
  if (length == bytes.size() || changes_begun_[file] != changes || cluster_.is_gone(process.node))
    co_return kDone;
  bytes.resize(length);
  std::string violation;
  if (model) violation = model->violation(bytes, cluster_.crashes);
  if (!model && !contents_of(file).starts_with(bytes)) violation = "has bytes of another";
  if (!violation.empty()) fmt::print(stderr, "on n{}, file {} {}\n", process.node, file, violation);
  invariant(violation.empty(), "a read gives what was written");
  co_return kDone;
}

Workload::Change Workload::choose_change(size_t size) {
  Change change{.sync = cluster_.below(2) == 0};
  size_t length = 1 + cluster_.below(cluster_.below(4) == 0 ? 70'000 : 3000);
  const uint32_t kind = cluster_.below(5);
  if (kind == 0) {
    change.cut_to = change.offset = cluster_.below(2) == 0 ? 0 : cluster_.below(size);
  } else if (kind == 1) {
    change.offset = size;
  } else {
    change.offset = cluster_.below(size);
    length = 1 + cluster_.below(size - change.offset);
  }
  change.bytes = fakes::pattern(length, static_cast<uint32_t>(cluster_.random()));
  return change;
}

Async<> Workload::apply(Process& process, InodeId file, const Change& change) {
  worker::Engine& engine = *process.engine;
  const metadata::SetAttributes cut{.inode = file, .size = change.cut_to};
  if (change.cut_to) CO_TRY(co_await engine.names().set_attributes(cut));
  CO_TRY(co_await write_in_pieces(process, file, change.offset, change.bytes));
  // The window in which a crash matters is otherwise too short to be hit.
  if (cluster_.below(4) == 0) co_await sleep_for(process.clock, 1ms * cluster_.below(3000));
  if (change.sync) CO_TRY(co_await engine.contents().sync(file));
  co_return co_await engine.client().files.flush_and_check(file);
}

/// Only a file whose contents are known is changed, so that its versions are too.
Async<> Workload::change_file(Process& process) {
  const auto [file, dentry] = take_file();
  if (file == 0) co_return kDone;
  const auto model = expected.kept.find(file);
  if (model == expected.kept.end() || !model->second.is_certain(cluster_.crashes)) {
    dentries_[file] = dentry;
    co_return kDone;
  }
  worker::Engine& engine = *process.engine;
  const uint64_t crashes = cluster_.crashes;
  const bool was_whole = cluster_.is_whole();
  CO_TRY_LET(found, co_await engine.names().lookup(dentry));
  CO_TRY(co_await engine.client().files.open(found.inode));

  std::vector<std::string>& versions = model->second.versions;
  const bool was_synced = versions.size() == 1;
  std::string after = versions.back();
  const Change change = choose_change(after.size());
  if (change.cut_to) versions.push_back(after.erase(*change.cut_to));
  versions.push_back(after.replace(change.offset, change.bytes.size(), change.bytes));
  model->second.intact_at.reset();
  ++changes_begun_[file];
  log::info("n{} changes {}, inode {:x}: {} bytes at {}{}", process.node, file, raw(found.inode),
            change.bytes.size(), change.offset, change.cut_to ? ", where it is cut" : "");
  if (!change.sync) on_unsynced_change(process);
  const Status done = co_await apply(process, found.inode, change);
  const Status closed = co_await engine.client().files.close(found.inode);
  log::info("n{} has changed {}{}: {}", process.node, file, change.sync ? " and synced it" : "",
            done ? "done" : done.error().message);
  if (done && change.sync && (was_synced || cluster_.crashes == crashes)) {
    model->second = {.versions = {after}};
  } else if (done && closed && was_whole && !cluster_.is_gone(process.node)) {
    model->second.intact_at = crashes;
  }
  dentries_[file] = dentry;
  co_return done;
}

Async<> Workload::move_file(Process& process) {
  const auto [file, from] = take_file();
  if (file == 0) co_return kDone;
  const client::Dentry to{any_directory(), from.name};
  CO_TRY(co_await process.engine->names().rename(from, to, client::IfTaken::kReplace));
  dentries_[file] = to;
  co_return kDone;
}

Async<> Workload::remove_file(Process& process) {
  const auto [file, dentry] = take_file();
  if (file == 0) co_return kDone;
  expected.maybe_removed.insert(expected.kept.extract(file));
  const Epoch epoch = process.engine->rpc().epoch();
  CO_TRY(co_await process.engine->names().remove(dentry, client::Removing::kFile));
  CO_TRY(co_await process.engine->contents().sync(dentry.directory, epoch));
  expected.removed.insert(file);
  co_return kDone;
}

/// The old file or the new one must be there, whether or not the directory is synced. Once the name
/// has had a synced file, that holds even if the new one is not synced.
Async<> Workload::replace_file(Process& process) {
  const uint32_t file = ++numbers_issued_;
  const client::Dentry temp_file{metadata::kFilesRoot, std::to_string(file)};
  const client::Dentry dentry{metadata::kFilesRoot, fmt::format("current-{}", process.node)};
  const auto model = expected.current.find(dentry.name);
  const bool sync = model == expected.current.end() || !model->second.maybe_truncated.empty() ||
                    cluster_.below(2) == 0;
  const fabric::Rpc& rpc = process.engine->rpc();
  const Epoch begun = rpc.epoch();
  const uint64_t crashes = cluster_.crashes;
  CO_TRY(co_await write(process, file, temp_file, sync));
  if (!sync && cluster_.crashes != crashes) co_return kDone;
  if (!sync) {
    model->second.maybe_truncated.insert(file);
    on_unsynced_change(process);
  }
  const Epoch epoch = rpc.epoch();
  const Status renamed =
      co_await process.engine->names().rename(temp_file, dentry, client::IfTaken::kReplace);
  log::info("n{} renames {} to {}: {}", process.node, file, dentry.name,
            renamed ? "done" : renamed.error().message);
  if (!sync && rpc.check_intact(kLeader, begun)) model->second.maybe_truncated.erase(file);
  if (!renamed || cluster_.below(2) == 0) co_return renamed;
  CO_TRY(co_await process.engine->contents().sync(dentry.directory, epoch));
  expected.current[dentry.name].last_synced = file;
  co_return kDone;
}

Async<> Workload::save(Process& process) {
  const OpenSet open{{"job", cluster_.record.job.plan->checkpoint.value_or(CheckpointPolicy{})}};
  CO_TRY(co_await ask(process, open));
  std::vector<Process*> ranks = cluster_.survivors();
  std::erase_if(ranks, [](const Process* rank) { return rank->engine == nullptr; });
  // Small parts are drained in batches, each by the primary of its first part. On the leader, that
  // would take no messages, and make a small job look cheaper than a large one.
  std::ranges::reverse(ranks);
  const uint64_t sequence = ++sequences_issued_;
  const auto count = expected.part_counts[sequence] = static_cast<uint32_t>(ranks.size());
  const auto outcomes = std::make_shared<std::vector<Status>>();
  for (uint32_t rank = 0; rank < count; ++rank) {
    const CapturePart request{{open.checkpoint_set, sequence, static_cast<int64_t>(sequence), rank},
                              count};
    detach(save_part(*ranks[rank], request, outcomes));
  }
  const auto is_alive = [](const Process* rank) { return rank->clock.alive; };
  while (outcomes->size() < count && std::ranges::all_of(ranks, is_alive))
    co_await sleep_for(process.clock, 10ms);
  for (const Status& outcome : *outcomes) CO_TRY(outcome);
  if (outcomes->size() < count || count == 0) co_return fail(EIO, "a rank died");
  const AwaitDrain question{open.checkpoint_set};
  CO_TRY_LET(progress, co_await ask(process, question));
  if (progress.committed_sequence < sequence) co_return fail(EIO, "the leader was replaced");
  log::info("save {} is committed", sequence);
  expected.committed = std::max(expected.committed, sequence);
  co_return kDone;
}

Task<> Workload::save_part(Process& process, CapturePart request,
                           std::shared_ptr<std::vector<Status>> outcomes) {
  const std::string part = part_of(request.part.sequence, request.part.rank);
  const std::string manifest(text_of(wire::encode(Manifest{.name = "job"})));
  Fd arena = fakes::must(open_shared_memory("arena"));
  fakes::must(write_at(arena.get(), 0, bytes_of(part + manifest)));
  request.ranges.push_back({fmt::format("data{}", request.part.rank), 0, 0, part.size()});
  if (request.part.rank == 0)
    request.ranges.push_back({kPendingManifestName, 0, part.size(), manifest.size()});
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

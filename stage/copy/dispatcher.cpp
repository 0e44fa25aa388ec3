#include "stage/copy/dispatcher.hpp"

#include "stage/placement.hpp"

namespace cistern::stage {
namespace {

constexpr size_t kFilesPerBatch = 256;
constexpr uint64_t kBatchBytes = 2 * kMiB;
/// What each byte of a path counts toward kBatchBytes. A batch's paths, and the errors that name
/// them, must fit in a message.
constexpr uint64_t kBytesPerPathByte = 16;

}  // namespace

struct Dispatcher::LargeFile {
  Copy copy;
  TempFile temp_file;
  Gate parts;
  Status outcome = kDone;
  /// True if a worker did not reply, so that the transfer will be run again.
  bool interrupted = false;
};

Dispatcher::Dispatcher(const Context& context, CopyOptions options, Problems& problems)
    : context_(context),
      options_(std::move(options)),
      problems_(problems),
      slots_(context.clock, context.copy_pool.depth() * context.copy_pool.size()),
      deliveries_(context.clock) {}

Task<> Dispatcher::send(const Copy& copy) {
  const bool stubs_only = options_.mode != Mode::kWait;
  if (!stubs_only && copy.info.size > options_.part_bytes) {
    co_await send_in_parts(copy);
    co_return;
  }
  const bool small = stubs_only ? !copy.info.sparse : is_small(copy.info);
  if (!batch_.empty() &&
      (!small || parent_of(copy.destination) != parent_of(batch_.front().destination)))
    co_await send_batch();
  batch_.push_back(copy);
  batch_bytes_ +=
      (stubs_only ? 0 : copy.info.size) +
      (kBytesPerPathByte * (copy.source.text().size() + copy.destination.text().size()));
  if (!small || batch_.size() == kFilesPerBatch || batch_bytes_ >= kBatchBytes)
    co_await send_batch();
}

Task<> Dispatcher::flush() {
  if (!batch_.empty()) co_await send_batch();
  co_await deliveries_.join();
}

Async<bool> Dispatcher::make_directory(const Copy& copy) {
  const WorkItem work_item{WorkItem::Work::kDirectory, {copy}};
  const NodeId worker{next_directory_worker_++ % context_.copy_pool.size()};
  CO_TRY_LET(reply, co_await context_.copy_pool.assign(worker, work_item));
  CO_TRY(reply.outcomes.at(0));
  co_return reply.made;
}

/// Each worker copies its own files, so on storage that is local to each node they would be
/// scattered. This makes a probe directory, and has the first and the last worker look for it. At
/// least one of those two is another node.
Async<> Dispatcher::check_shared(const Location& path) {
  const uint32_t workers = context_.copy_pool.size();
  if (workers == 1 || path.in_object_store()) co_return kDone;
  FileSystem& tree = context_.trees.backing().files;
  const Location probe = join_path(path, temporary_prefix(options_) + unique_suffix());
  const Status made = co_await tree.make_directory(probe);
  if (!made) co_return kDone;  // A copy, if there is any, reports the error.
  const WorkItem check{WorkItem::Work::kStat, {{.destination = probe}}};
  bool seen = true;
  for (const uint32_t worker : {0U, workers - 1}) {
    const auto reply = co_await context_.copy_pool.assign(NodeId{worker}, check);
    seen = seen && (!reply || reply->outcomes.at(0).code() != ENOENT);
  }
  std::ignore = co_await tree.remove(probe);
  if (seen) co_return kDone;
  co_return fail(EXDEV,
                 "{} is local to each node, and not the same directory on all of the job's; name "
                 "one on storage that they share",
                 quote(path));
}

Async<> Dispatcher::before_replacing(std::span<const Copy> copies) {
  std::vector<Location> paths;
  for (const Copy& copy : copies) paths.push_back(copy.destination);
  return context_.copy_pool.before_replacing(std::move(paths));
}

Task<> Dispatcher::send_batch() {
  WorkItem work_item{options_.mode == Mode::kWait ? WorkItem::Work::kFiles : WorkItem::Work::kStubs,
                     std::exchange(batch_, {}), options_};
  batch_bytes_ = 0;
  Semaphore::Permit permit = co_await slots_.acquire();
  deliveries_.spawn(deliver(std::move(work_item), std::move(permit)));
}

Task<> Dispatcher::deliver(WorkItem work_item, [[maybe_unused]] Semaphore::Permit permit) {
  const auto reply = co_await assign(work_item);
  for (size_t index = 0; index < work_item.copies.size(); ++index) {
    const Status outcome = reply ? reply->outcomes.at(index) : status_of(reply);
    if (!outcome) co_await record_outcome(work_item.copies[index], outcome);
  }
}

Task<> Dispatcher::send_in_parts(const Copy& copy) {
  auto temp_file = co_await context_.trees.of(copy.destination).receiver().begin(copy, options_);
  if (!temp_file) {
    const Status failed = temp_file.error();
    co_await record_outcome(copy, failed);
    co_return;
  }
  auto file = std::make_unique<LargeFile>(copy, std::move(*temp_file), Gate(context_.clock));
  const Status sent = co_await send_parts(*file);
  if (!sent) file->outcome = sent;
  deliveries_.spawn(finish(std::move(file)));
}

Async<> Dispatcher::send_parts(LargeFile& file) {
  const Copy& copy = file.copy;
  std::unique_ptr<File> sparse_source;
  if (copy.info.sparse && file.temp_file.keeps_holes) {
    CO_TRY_LET(source, co_await context_.trees.to_read(copy.source).open_to_read(copy.source));
    sparse_source = std::move(source);
  }
  for (uint64_t at = 0; at < copy.info.size && file.outcome;) {
    if (sparse_source) {
      const Range rest{at, copy.info.size};
      CO_TRY_LET(data, co_await sparse_source->find_data(rest));
      if (data.begin == data.end) break;
      at = data.begin;
    }
    const auto index = static_cast<uint32_t>(at / file.temp_file.part_bytes);
    at = file.temp_file.part(index, copy.info.size).range.end;
    if (!file.temp_file.part_records.at(index).empty()) continue;
    Semaphore::Permit permit = co_await slots_.acquire();
    file.parts.spawn(deliver_part(file, index, std::move(permit)));
  }
  co_return kDone;
}

Task<> Dispatcher::deliver_part(LargeFile& file, uint32_t index,
                                [[maybe_unused]] Semaphore::Permit permit) {
  const Copy& copy = file.copy;
  const WorkItem work_item{
      WorkItem::Work::kPart, {copy}, options_, file.temp_file.part(index, copy.info.size)};
  const auto reply = co_await assign(work_item);
  const Status filled = reply ? reply->outcomes.at(0) : status_of(reply);
  if (!filled) {
    file.outcome = filled;
    file.interrupted = file.interrupted || !reply;
    co_return;
  }
  file.temp_file.part_records.at(index) = reply->part_record;
  if (options_.resumable)
    co_await context_.trees.of(copy.destination)
        .receiver()
        .record_part(copy, file.temp_file, index);
}

Task<> Dispatcher::finish(std::unique_ptr<LargeFile> file) {
  co_await file->parts.join();
  const Copy& copy = file->copy;
  if (file->outcome && copy.source.in_buffer())
    file->outcome = co_await before_replacing({&copy, 1});
  if (file->outcome)
    file->outcome = co_await complete(context_.trees, copy, file->temp_file, options_);
  if (!file->outcome && !(file->interrupted && options_.resumable))
    co_await context_.trees.of(copy.destination).receiver().abandon(copy, file->temp_file);
  co_await record_outcome(copy, file->outcome);
}

Async<WorkItem::Reply> Dispatcher::assign(const WorkItem& work_item) {
  const Location& source = work_item.copies.front().source;
  if (work_item.work == WorkItem::Work::kFiles && source.in_buffer())
    CO_TRY(co_await before_replacing(work_item.copies));
  std::optional<NodeId> primary;
  if (source.in_buffer() && context_.trees.has_buffer())
    primary = co_await context_.trees.buffer().primary_at(source, work_item.part.range.begin);
  const NodeId worker =
      primary ? *primary : NodeId{next_file_worker_++ % context_.copy_pool.size()};
  co_return co_await context_.copy_pool.assign(worker, work_item);
}

Async<> Dispatcher::send_alone(const Copy& copy, const CopyOptions& options) {
  const WorkItem work_item{WorkItem::Work::kFiles, {copy}, options};
  CO_TRY_LET(reply, co_await assign(work_item));
  co_return reply.outcomes.at(0);
}

/// Handles a copy whose receiver has found a newer file, by sending it to a backup name. That is
/// rare, so the file is simply copied again.
Async<> Dispatcher::keep_both(const Copy& copy) {
  for (Copy again = copy;;) {
    const auto there =
        co_await context_.trees.of(copy.destination).stat(copy.destination, Links::kKeep);
    if (there && supersedes(*there, copy) && is_newer(*there, copy.info, context_.clock.wall_ns()))
      break;
    // That file is dated in the future, or another job has broken this copy's lock on the name.
    if (there) again.replaces_ns = last_written_ns(*there);
    const Status sent = co_await send_alone(again, options_);
    if (sent.code() != EALREADY) co_return sent;
  }
  if (copy.info.links > 1) failed_.insert(copy.info.identity);
  CO_TRY_LET(beside, co_await find_backup_target(context_.trees, copy));
  if (beside.has_contents) co_return kDone;
  const Copy older{copy.source, beside.name, copy.info};
  CopyOptions options = options_;
  options.keeps_newer = false;
  options.existing = IfExisting::kBackUp;
  CO_TRY(co_await send_alone(older, options));
  problems_.warn(kept_both_warning(copy, beside.name));
  co_return kDone;
}

Task<> Dispatcher::record_outcome(const Copy& copy, Status outcome) {
  if (outcome.code() == EALREADY) outcome = co_await keep_both(copy);
  if (outcome) co_return;
  problems_.note(outcome.error().within("copying " + quote(copy.source)));
  if (copy.info.links > 1) failed_.insert(copy.info.identity);
}

}  // namespace cistern::stage

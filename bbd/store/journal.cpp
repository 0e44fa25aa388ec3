#include "bbd/store/journal.hpp"

#include "bbd/runtime/log.hpp"
#include "common/checksum.hpp"
#include "common/units.hpp"
#include "common/wire.hpp"

namespace cistern::store {
namespace {

/// Raised whenever a record of the store or of a shard changes.
constexpr uint32_t kJournalFormat = 1;
constexpr uint64_t kSlackBytes = kMiB;

void append_framed(Bytes& log, ByteView record) {
  const Bytes framed = wire::encode(record, crc32c(record));
  log.insert(log.end(), framed.begin(), framed.end());
}

Result<Bytes> read_whole(DiskFile& file) {
  Bytes contents;
  for (;;) {
    const size_t start = contents.size();
    contents.resize(start + kMiB);
    TRY_LET(count, file.read(start, ByteSpan(contents).subspan(start)));
    contents.resize(start + count);
    if (count == 0) return contents;
  }
}

}  // namespace

Journal::Journal(const Device& device, std::string name, Snapshot snapshot)
    : device_(device),
      name_(std::move(name)),
      snapshot_(std::move(snapshot)),
      writer_(device.clock, 1) {}

Status Journal::replay(const std::function<Status(ByteView)>& apply) const {
  const auto file = device_.disk.open(name_, IfAbsent::kFail);
  if (file.code() == ENOENT) return kDone;
  if (!file) return file.error();
  TRY_LET(contents, read_whole(**file));
  wire::Reader reader(contents);
  if (const auto format = reader.next<uint32_t>(); format != kJournalFormat) {
    return fail(ENOTSUP, "{} has format {}, and this version of Cistern reads format {}", name_,
                format, kJournalFormat);
  }
  while (!reader.rest().empty()) {
    const auto record = reader.next<ByteView>();
    if (reader.next<uint32_t>() != crc32c(record) || record.empty() || !reader.ok()) {
      log::warn("{} ends in a torn or damaged record, which is dropped with all after it", name_);
      break;
    }
    TRY(apply(record));
  }
  return kDone;
}

Status Journal::start() { return rewrite(take_snapshot()); }

void Journal::append(ByteView record) { append_framed(queued_, record); }

Async<> Journal::flush() {
  const Semaphore::Permit turn = co_await writer_.acquire();
  co_return co_await write_queued();
}

Async<> Journal::sync() {
  const Semaphore::Permit turn = co_await writer_.acquire();
  CO_TRY(co_await write_queued());
  const Status synced = co_await device_.pool.run([this] { return file_->sync(); });
  if (!synced) rewrite_at_ = 0;
  co_return synced;
}

Async<> Journal::write_queued() {
  if (file_bytes_ >= rewrite_at_) {
    const Bytes image = take_snapshot();
    co_return co_await device_.pool.run([&] { return rewrite(image); });
  }
  // This write is small and only reaches the page cache: cheaper than a trip to another thread.
  if (queued_.empty()) co_return kDone;
  const Status written = file_->write(file_bytes_, queued_);
  file_bytes_ += queued_.size();
  queued_.clear();
  if (!written) rewrite_at_ = 0;
  co_return written;
}

Bytes Journal::take_snapshot() {
  Bytes image = wire::encode(kJournalFormat);
  snapshot_([&](ByteView record) { append_framed(image, record); });
  queued_.clear();
  rewrite_at_ = 0;
  return image;
}

Status Journal::rewrite(ByteView image) {
  const std::string draft = name_ + ".new";
  TRY_LET(file, device_.disk.open(draft, IfAbsent::kCreate));
  TRY(file->truncate(0));
  TRY(file->write(0, image));
  TRY(file->sync());
  TRY(device_.disk.rename(draft, name_));
  TRY(device_.disk.sync());
  file_ = std::move(file);
  file_bytes_ = image.size();
  rewrite_at_ = 2 * file_bytes_ + kSlackBytes;
  return kDone;
}

}  // namespace cistern::store

#include "bbd/worker/store/journal.hpp"

#include "common/base/checksum.hpp"
#include "common/base/units.hpp"
#include "common/encoding/released.hpp"
#include "common/encoding/wire.hpp"
#include "common/runtime/log.hpp"

namespace cistern::store {
namespace {

/// The version of the framing and the encoding. Adding a field to a record does not change it.
constexpr uint32_t kJournalFormat = 3;
constexpr uint64_t kSlackBytes = kMiB;

void append_framed(Bytes& log, ByteView record) {
  const auto length = static_cast<uint32_t>(record.size());
  const uint32_t checksum = crc32c(record);
  for (const ByteView part : std::array<ByteView, 3>{std::as_bytes(std::span(&length, 1)), record,
                                                     std::as_bytes(std::span(&checksum, 1))}) {
    log.insert(log.end(), part.begin(), part.end());
  }
}

/// A number stored with its inverse, so that a torn or damaged one is detected.
template <class Number>
struct WithInverse {
  Number value = 0;
  Number inverse = ~value;

  [[nodiscard]] bool is_sound() const { return value == ~inverse; }
};
using Format = WithInverse<uint32_t>;
using SyncedLength = WithInverse<uint64_t>;

/// Records the synced length in the file's header. The header reaches the device no earlier than
/// the bytes that it covers, so it never overstates.
Status note_synced(DiskFile& file, uint64_t length) {
  return file.write(sizeof(Format), wire::encode(SyncedLength{length}));
}

Result<Bytes> read_whole(DiskFile& file) {
  Bytes contents;
  for (;;) {
    const size_t start = contents.size();
    contents.resize((2 * start) + kKiB);
    TRY_LET(count, file.read(start, ByteSpan(contents).subspan(start)));
    contents.resize(start + count);
    if (count < start + kKiB) return contents;
  }
}

released::Converter converter_for(std::string_view journal) {
  if (journal == kShardLog) return released::shard_changes;
  return journal == kStoreLog ? released::index_change : released::stripe_change;
}

}  // namespace

Journal::Journal(const Device& device, std::string name, Snapshot snapshot)
    : device_(device),
      snapshot_(std::move(snapshot)),
      generation_{std::move(name)},
      write_lock_(device.clock, 1),
      sync_lock_(device.clock, 1) {}

Status Journal::replay(RecoveryMode recovery_mode,
                       const std::function<Status(ByteView)>& apply) const {
  const std::string& name = generation_.name;
  const auto file = device_.disk.open(name, IfAbsent::kFail);
  if (file.code() == ENOENT && recovery_mode == RecoveryMode::kFresh) return kDone;
  const Result<Bytes> contents = file ? read_whole(**file) : file.error();
  if (contents.code() == ENOENT || contents.code() == EIO) {
    return fail(ENODEV, "its device has lost {}: {}", name, contents.error().message);
  }
  TRY(contents);
  wire::Reader reader(*contents);
  const auto format = reader.next<Format>();
  const bool untagged = format.value == released::kJournalFormat;
  if (reader.ok() && format.is_sound() && format.value != kJournalFormat && !untagged) {
    return fail(ENOTSUP, "{} has format {}, and this version of Cistern reads formats {} and {}",
                name, format.value, released::kJournalFormat, kJournalFormat);
  }
  const auto recorded = reader.next<SyncedLength>();
  if (!format.is_sound() || !reader.ok()) return fail(ENODEV, "{} is damaged at its start", name);
  const uint64_t synced = recorded.is_sound() ? recorded.value : 0;
  // A replica's header may have been read and sent after a later sync, and so have a length that
  // its records do not reach.
  if (recovery_mode != RecoveryMode::kFailover && contents->size() < synced)
    return fail(ENODEV, "{} has been cut short", name);
  while (!reader.rest().empty()) {
    const uint64_t offset = contents->size() - reader.rest().size();
    const auto record = reader.next<ByteView>();
    if (reader.next<uint32_t>() != crc32c(record) || record.empty() || !reader.ok()) {
      if (offset < synced) return fail(ENODEV, "{} is damaged at byte {}", name, offset);
      log::warn("{} ends in a torn record, which is dropped with all after it", name);
      break;
    }
    TRY_LET(converted, untagged ? converter_for(name)(record) : Bytes());
    TRY(apply(untagged ? converted : record));
  }
  return kDone;
}

Status Journal::start() {
  TRY_LET(temp_file, write_snapshot());
  TRY(install(*temp_file));
  switch_to(std::move(temp_file));
  return kDone;
}

void Journal::append(ByteView record) {
  append_framed(queued_, record);
  unsynced_ = true;
}

Async<> Journal::flush() {
  const Semaphore::Permit lock = co_await write_lock_.acquire();
  const Status written = co_await write_queued();
  broken_ = !written;
  co_return written;
}

Async<> Journal::sync() {
  if (shipping_ == nullptr) co_return co_await sync_locally();
  CO_TRY(co_await flush());
  shipping_->hurry();
  CO_TRY(co_await sync_locally());
  co_return co_await shipping_->catch_up();
}

/// Syncs this member's own file. Flushes go on meanwhile.
Async<> Journal::sync_locally() {
  const Semaphore::Permit lock = co_await sync_lock_.acquire();
  if (!std::exchange(unsynced_, false)) co_return kDone;
  Status synced = co_await flush();
  const JournalGeneration generation = generation_;
  if (synced) synced = co_await device_.pool.run([&] { return generation.file->sync(); });
  if (synced) {
    std::ignore = note_synced(*generation.file, generation.length);
    co_return kDone;
  }
  unsynced_ = true;
  const Semaphore::Permit writing = co_await write_lock_.acquire();
  rewrite_at_ = 0;
  broken_ = true;
  co_return synced;
}

Async<> Journal::write_queued() {
  if (file_bytes_ >= rewrite_at_) {
    CO_TRY_LET(temp_file, write_snapshot());
    CO_TRY(co_await device_.pool.run([&] { return install(*temp_file); }));
    switch_to(std::move(temp_file));
  } else if (queued_.empty()) {
    co_return kDone;
  } else {
    // This write is small and only reaches the page cache: cheaper than a trip to another thread.
    const Status written = generation_.file->write(file_bytes_, queued_);
    file_bytes_ += queued_.size();
    queued_.clear();
    if (!written) rewrite_at_ = 0;
    CO_TRY(written);
    generation_.length = file_bytes_;
  }
  if (shipping_ != nullptr) shipping_->note_change();
  co_return kDone;
}

/// Writes the snapshot a MiB at a time, since all of it at once would take half as much memory
/// again as the state itself.
Result<std::unique_ptr<DiskFile>> Journal::write_snapshot() {
  queued_.clear();
  file_bytes_ = rewrite_at_ = 0;
  TRY_LET(temp_file, device_.disk.open(generation_.name + kTempSuffix, IfAbsent::kCreate));
  Status written = temp_file->truncate(0);
  Bytes piece = wire::encode(Format{kJournalFormat}, SyncedLength{});
  const auto write_piece = [&] {
    if (written) written = temp_file->write(file_bytes_, piece);
    file_bytes_ += piece.size();
    piece.clear();
  };
  snapshot_([&](ByteView record) {
    append_framed(piece, record);
    if (piece.size() >= kMiB) write_piece();
  });
  write_piece();
  TRY(written);
  TRY(note_synced(*temp_file, file_bytes_));
  return std::move(temp_file);
}

Status Journal::install(DiskFile& temp_file) const {
  TRY(temp_file.sync());
  TRY(device_.disk.rename(generation_.name + kTempSuffix, generation_.name));
  return device_.disk.sync();
}

void Journal::switch_to(std::unique_ptr<DiskFile> temp_file) {
  generation_.file = std::move(temp_file);
  generation_.length = file_bytes_;
  rewrite_at_ = (2 * file_bytes_) + kSlackBytes;
}

}  // namespace cistern::store

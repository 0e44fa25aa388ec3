// The ways in which bytes leave a store, and how damaged ones are put right.
#include "bbd/worker/store/store.hpp"
#include "common/base/checksum.hpp"
#include "common/runtime/log.hpp"

namespace cistern::store {

Async<> Store::read(std::span<const ExtentRead> wanted) {
  Status read = co_await read_without_repair(wanted);
  if (read || read.code() == ESTALE) co_return read;
  if (guardian_ != nullptr) {
    for (const ExtentRead& one : wanted) {
      if (is_protected(one.extent.segment)) std::ignore = co_await guardian_->repair(one.extent);
    }
    read = co_await read_without_repair(wanted);
  }
  if (read || read.code() == ESTALE) co_return read;
  const Error error = read.error().within(fmt::format("worker {}", raw(self_)));
  log::warn("{}", error.message);
  co_return error;
}

Async<> Store::read_without_repair(std::span<const ExtentRead> wanted) {
  last_read_ = device_.clock.now();
  if (!can_read(segments_, wanted)) co_return fail(ESTALE);
  const Status verified = co_await read_checked(wanted);
  // They may have been punched out under the read.
  co_return verified || can_read(segments_, wanted) ? verified : fail(ESTALE);
}

Async<> Store::read_stored(const ExtentRead& wanted) {
  const auto is_stored = [&] {
    const auto found = segments_.find(wanted.extent.segment);
    if (found == segments_.end()) return false;
    const std::vector<Range> stored = found->second.stored_within(range_of(wanted.extent));
    return stored.size() == 1 && stored.front().size() == wanted.extent.length;
  };
  if (!is_stored()) co_return fail(ESTALE);
  const Status verified = co_await read_checked(std::span(&wanted, 1));
  co_return verified || is_stored() ? verified : fail(ESTALE);
}

Async<> Store::read_checked(std::span<const ExtentRead> wanted) {
  const std::vector<CheckedRead> reads = plan_reads(segments_, wanted);
  co_return co_await device_.pool.run([&] { return files_.read(reads); });
}

std::optional<Extent> Store::synced_start(const Extent& block) const {
  const auto found = segments_.find(block.segment);
  const uint64_t synced = found == segments_.end() ? 0 : found->second.synced().length;
  if (synced <= block.offset || synced >= range_of(block).end) return std::nullopt;
  return block.slice(0, synced - block.offset);
}

Async<> Store::restore(const Extent& block, ByteView bytes) {
  Bytes whole;
  if (bytes.size() < block.length) {
    whole.resize(block.length);
    CO_TRY(co_await device_.pool.run([&] { return files_.get(block, whole); }));
    copy_bytes(bytes, whole);
    bytes = whole;
  }
  const auto found = segments_.find(block.segment);
  if (found == segments_.end()) co_return fail(ESTALE);
  Extent sound = block;
  Status checked = kDone;
  if (checksum_blocks(block.offset, bytes) != found->second.checksums(range_of(block))) {
    checked = fail(EIO, "its copy fails the checksum too");
    const std::optional<Extent> start = synced_start(block);
    if (!start || crc32c(bytes.first(start->length)) != found->second.synced().tail_checksum)
      co_return checked;
    sound = *start;
  }
  unsynced_.insert(block.segment);
  const Status put =
      co_await device_.pool.run([&] { return files_.put(sound, bytes.first(sound.length)); });
  if (segments_.contains(block.segment)) co_return put ? checked : put;
  std::ignore =
      co_await device_.pool.run([&] { return files_.free(std::span(&block.segment, 1)); });
  co_return fail(ESTALE);
}

Async<Fd> Store::open_descriptor(const Extent& extent) {
  last_read_ = device_.clock.now();
  if (!is_live(segments_, extent)) co_return fail(ESTALE);
  co_return co_await device_.pool.run([&] { return files_.open_descriptor(extent.segment); });
}

}  // namespace cistern::store

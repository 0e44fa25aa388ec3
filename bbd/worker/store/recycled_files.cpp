#include "bbd/worker/store/recycled_files.hpp"

namespace cistern::store {

Status RecycledFiles::clear() {
  TRY_LET(names, disk_.list());
  for (const std::string& name : names) {
    if (name.starts_with(kRecycledPrefix)) TRY(disk_.remove(name));
  }
  return kDone;
}

Status RecycledFiles::keep(Disk& view, const std::string& name, uint64_t length) {
  const std::scoped_lock lock(mutex_);
  const std::string recycled = fmt::format("{}{}", kRecycledPrefix, ++last_number_);
  TRY(view.rename(name, recycled));
  by_length_.emplace(length, recycled);
  bytes_ += length;
  return kDone;
}

Result<bool> RecycledFiles::take(Disk& view, const std::string& name, uint64_t length) {
  const std::scoped_lock lock(mutex_);
  if (by_length_.empty()) return false;
  const auto enough = by_length_.lower_bound(length);
  const auto recycled = by_length_.extract(enough == by_length_.end() ? std::prev(enough) : enough);
  bytes_ -= recycled.key();
  const Status renamed = view.rename(recycled.mapped(), name);
  if (renamed.code() == ENOENT) return false;
  TRY(renamed);
  return true;
}

Status RecycledFiles::trim(uint64_t limit_bytes) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (bytes_ <= limit_bytes) return kDone;
    const auto recycled = by_length_.extract(by_length_.begin());
    bytes_ -= recycled.key();
    lock.unlock();  // Freeing its pages takes long.
    if (const Status removed = disk_.remove(recycled.mapped()); removed.code() != ENOENT)
      TRY(removed);
  }
}

}  // namespace cistern::store

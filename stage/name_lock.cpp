#include "stage/name_lock.hpp"

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "stage/temp_names.hpp"

namespace cistern::stage {
namespace {

constexpr std::string_view kLockPrefix = ".cistern-lock.";
/// How often a lock is polled before it is broken. A holder needs only a few calls. Counting calls
/// and not time allows for storage that is slow for everybody.
constexpr int kMaxPollsPerHolder = 1000;

/// Anyone who may write in the directory can make a link, so its text is not trusted.
bool is_temp_file_name(const std::string& name) {
  return name.starts_with(kTemporaryPrefix) && name.find('/') == std::string::npos;
}

}  // namespace

NameLock::NameLock(FileSystem& tree, const Location& destination, std::string temp_file_name)
    : tree_(tree),
      path_(join_path(parent_of(destination),
                      fmt::format("{}{:016x}", kLockPrefix, fingerprint(name_of(destination))))),
      temp_file_name_(std::move(temp_file_name)) {}

Task<> NameLock::acquire() {
  std::string last_holder;
  for (int polls = 0;;) {
    const Status made = co_await tree_.make_symlink(temp_file_name_, path_);
    held_ = static_cast<bool>(made);
    if (made.code() != EEXIST) co_return;
    const auto holder = co_await tree_.read_symlink(path_);
    if (holder.code() == ENOENT || holder.code() == ESTALE) continue;
    if (!holder) co_return;
    if (std::exchange(last_holder, *holder) != *holder) polls = 0;
    if (++polls < kMaxPollsPerHolder) continue;
    const Location temp_file = join_path(parent_of(path_), *holder);
    if (is_temp_file_name(*holder) && *holder != temp_file_name_)
      std::ignore = co_await tree_.remove(temp_file);
    const Status broken = co_await tree_.remove(path_);
    if (!broken && broken.code() != ENOENT) co_return;
  }
}

Task<bool> NameLock::release() {
  if (!held_) co_return false;
  const auto holder = co_await tree_.read_symlink(path_);
  if (holder.code() == ENOENT || (holder && *holder != temp_file_name_)) co_return true;
  std::ignore = co_await tree_.remove(path_);  // If this fails, the next job breaks the lock.
  co_return false;
}

Task<> NameLock::sweep(FileSystem& tree, const Location& path, const std::string& prefix) {
  if (!name_of(path).starts_with(kLockPrefix)) co_return;
  const auto holder = co_await tree.read_symlink(path);
  if (holder && holder->starts_with(prefix)) std::ignore = co_await tree.remove(path);
}

}  // namespace cistern::stage

#include "stage/checkpoint/destination_lock.hpp"

#include <array>

#include "common/base/ids.hpp"
#include "common/base/text.hpp"
#include "stage/checkpoint/versions.hpp"
#include "stage/temp_names.hpp"

namespace cistern::stage {
namespace {

constexpr std::string_view kLockFileName = ".claim";
constexpr auto kStateNames = std::to_array<std::string_view>({"running", "draining", "held"});
/// The file is overwritten in place, always at this length.
constexpr size_t kLockFileBytes = 256;

struct Holder {
  DestinationLock::State state = DestinationLock::State::kRunning;
  std::string name = "another job";
};

Holder parse_holder(const Result<std::string>& text) {
  Holder holder;
  const auto lines = split(text ? std::string_view(*text) : "", '\n');
  if (lines.size() < 2) return holder;
  if (lines[0] == kStateNames[raw(DestinationLock::State::kDraining)])
    holder.state = DestinationLock::State::kDraining;
  if (lines[0] == kStateNames[raw(DestinationLock::State::kHeld)])
    holder.state = DestinationLock::State::kHeld;
  holder.name = printable(trim(lines[1]));
  return holder;
}

Error refusal(const Holder& holder, const Location& directory) {
  if (holder.state == DestinationLock::State::kDraining) {
    return fail(EAGAIN, "{} is still draining to {}", holder.name, quote(directory));
  }
  if (holder.state == DestinationLock::State::kHeld) {
    return fail(ECANCELED,
                "{} has a newer checkpoint than {} holds, and its drain failed; run 'bbctl retry' "
                "or 'bbctl discard' on that job first",
                holder.name, quote(directory));
  }
  return fail(EBUSY, "{} is in use by {}, which is running; use another destination or name",
              quote(directory), holder.name);
}

}  // namespace

Async<std::string> DestinationLock::take(uint32_t umask) {
  if (lock_) co_return std::string();
  const Info like = made_under(umask, Kind::kDirectory);
  const auto made = co_await tree().make_directories(directory_, like);
  if (made && *made && !directory_.in_object_store()) made_directory_ = true;
  const Location file = path();
  auto lock = co_await backing_.lock(file);
  const Holder before = parse_holder(co_await read_text(tree(), file));
  if (lock.code() == EAGAIN) co_return refusal(before, directory_);
  const bool is_read_only = lock.code() == EACCES || lock.code() == EROFS;
  if (!lock && (!made || is_read_only || lock.code() == ENOTSUP)) co_return std::string();
  if (!lock) co_return lock.error().message + "; make sure that no other job uses this checkpoint";

  lock_ = std::move(*lock);
  co_await announce(State::kRunning);
  // An object store has no displaced versions, and its drains call clear_partial themselves.
  if (!directory_.in_object_store()) {
    co_await undo_displacement(backing_.files, directory_);
    co_await clear_scratch();
  }
  if (before.state == State::kRunning || before.name == owner_) co_return std::string();
  co_return fmt::format("{} did not finish draining to {}, which may lack its last saves",
                        before.name, quote(directory_));
}

Task<bool> DestinationLock::is_held() {
  if (!lock_) co_return false;
  const Status renewed = co_await lock_->sync();
  co_return static_cast<bool>(renewed);
}

Task<> DestinationLock::announce(State state) {
  if (!lock_) co_return;
  std::string text = fmt::format("{}\n{}", kStateNames.at(raw(state)), owner_);
  text.resize(kLockFileBytes, ' ');
  text.back() = '\n';
  // If this fails the lock still holds, and others take the job to be running.
  std::ignore = co_await lock_->write(0, bytes_of(text));
  std::ignore = co_await lock_->sync();
}

Task<> DestinationLock::release() {
  if (!lock_) co_return;
  const Location file = path();
  const bool held = co_await is_held();
  if (held) std::ignore = co_await tree().remove(file);  // Otherwise it is another job's.
  std::ignore = co_await lock_->close();
  lock_.reset();
  if (made_directory_) std::ignore = co_await tree().remove(directory_);  // Only if it is empty.
}

Task<> DestinationLock::clear_scratch() {
  const auto names = co_await backing_.files.list(directory_);
  if (!names) co_return;
  for (const std::string& name : *names) {
    if (!name.starts_with(kTemporaryPrefix)) continue;
    // Rename it first, so that a writer that lives but has lost its lock cannot publish half of it.
    const Location found = join_path(directory_, name);
    const Location to_delete = name.ends_with(".dead") ? found : found.with_suffix(".dead");
    const Status renamed = co_await backing_.files.rename(found, to_delete);
    if (renamed) std::ignore = co_await remove_all(backing_.files, to_delete);
  }
}

Location DestinationLock::path() const { return join_path(directory_, kLockFileName); }

}  // namespace cistern::stage

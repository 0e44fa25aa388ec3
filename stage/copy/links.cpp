#include "stage/copy/links.hpp"

#include "stage/placement.hpp"

namespace cistern::stage {
namespace {

/// The most files that are remembered while their other names have yet to be found. Those names may
/// lie outside the source, and then never are.
constexpr size_t kMaxFirstNames = 500'000;

}  // namespace

Async<> Linker::store_symlink(const Copy& copy, const std::string& target) {
  const bool wanted = co_await wants_symlink(copy, target);
  if (!wanted) co_return kDone;
  CopyOptions checked = options_;
  checked.keeps_newer = false;
  const Status stored =
      co_await trees_.of(copy.destination).receiver().store_symlink(copy, target, checked);
  if (stored.code() != ENOTSUP) co_return stored;
  problems_.warn(fmt::format("{} is a link, which {} cannot be; left out", quote(copy.source),
                             quote(copy.destination)));
  co_return kDone;
}

/// False if the link should be left out. Jobs link their inputs into the buffer. Copied back, such
/// a link must not replace the file that it points to, and no link may replace data.
Task<bool> Linker::wants_symlink(const Copy& copy, const std::string& target) {
  const Location& destination = copy.destination;
  if (destination.in_buffer()) co_return true;
  Tree& tree = trees_.of(destination);
  const auto existing = co_await tree.stat(destination, Links::kKeep);
  if (!existing) co_return true;
  const Location named = target.starts_with('/') ? Location::file_system(target)
                                                 : join_path(parent_of(destination), target);
  const Location before = co_await tree.real_path(destination);
  const Location after = co_await tree.real_path(named);
  if (before == after) co_return false;
  const bool newer = options_.keeps_newer && is_newer(*existing, copy.info, clock_.wall_ns());
  if (existing->kind == Kind::kSymlink && !newer) co_return true;
  problems_.warn(fmt::format("the link {} would replace {}{}; left out", quote(copy.source),
                             quote(destination), newer ? ", which is newer" : ""));
  co_return false;
}

bool Linker::queue_if_linked(const Copy& copy) {
  if (copy.info.links < 2) return false;
  const auto first = first_names_.find(copy.info.identity);
  if (first != first_names_.end()) {
    queued_.emplace_back(copy, first->second.destination);
    if (--first->second.names_to_come == 0) first_names_.erase(first);
    return true;
  }
  if (first_names_.size() < kMaxFirstNames) {
    first_names_[copy.info.identity] = {copy.destination, copy.info.links - 1};
  } else if (!std::exchange(overflowed_, true)) {
    problems_.warn(fmt::format("over {} files have several names; more become separate files",
                               kMaxFirstNames));
  }
  return false;
}

Task<> Linker::make_queued_links() {
  const auto queued = std::exchange(queued_, {});
  for (const auto& [copy, first] : queued) {
    if (problems_.has_given_up()) break;
    // After a failure, the first name may be an older file's.
    Status linked = fail(EIO);
    if (!dispatcher_.has_failed(copy.info))
      linked = co_await dispatcher_.before_replacing({&copy, 1});
    if (linked) linked = co_await trees_.of(first).receiver().store_link(copy, first, options_);
    if (!linked) co_await dispatcher_.send(copy);
  }
}

}  // namespace cistern::stage

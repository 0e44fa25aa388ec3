#include "libckpt/restore/restarts.hpp"

#include <algorithm>
#include <chrono>

#include "common/base/units.hpp"
#include "common/system/directory.hpp"
#include "common/system/posix.hpp"
#include "libckpt/base/warning.hpp"
#include "stage/posix/client_cache.hpp"

namespace cistern::ckpt {
namespace {

/// An attempt's directory is named TIME-RANKS, and holds a marker for each rank that got SIGTERM.
bool crashed(const std::string& path) {
  const auto ranks = parse_count(split(path, '-').back());
  return ranks && names_in(path).size() < *ranks;
}

}  // namespace

bool Restarts::has_reached_limit(uint64_t sequence) const {
  if (checkpoint_set_.policy.max_restarts == 0) return false;
  const std::string attempts = join_path(directory(), std::to_string(sequence));
  stage::revalidate_path(attempts);
  return std::ranges::count_if(names_in(attempts), [&](const std::string& name) {
           const std::string path = join_path(attempts, name);
           return path != attempt_directory_ && crashed(path);
         }) >= checkpoint_set_.policy.max_restarts;
}

void Restarts::clear_count(uint64_t sequence) const {
  std::ignore = remove_all(join_path(directory(), std::to_string(sequence)));
}

void Restarts::begin_attempt(uint64_t sequence) {
  if (checkpoint_set_.policy.max_restarts == 0) return;
  const auto made = group_.run_on_rank_0([&]() -> Result<std::string> {
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    std::string path = fmt::format("{}/{}/{}-{}", directory(), sequence, now, group_.size());
    TRY(make_directories(path));
    return path;
  });
  if (!made) {
    if (group_.rank() == 0) warn("max_restarts= cannot count this run: " + made.error().message);
    return;
  }
  attempt_directory_ = *made;
  stage::revalidate_path(attempt_directory_);
  sigterm_marker_ =
      std::make_unique<SigtermMarker>(join_path(attempt_directory_, std::to_string(group_.rank())));
}

void Restarts::end_attempt() {
  sigterm_marker_.reset();
  if (!std::exchange(attempt_directory_, "").empty() && group_.rank() == 0)
    std::ignore = remove_all(directory());
}

std::string Restarts::directory() const {
  return join_path(checkpoint_set_.directory(), ".restarts").text();
}

}  // namespace cistern::ckpt

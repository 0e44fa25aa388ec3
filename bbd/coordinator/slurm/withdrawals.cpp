#include "bbd/coordinator/slurm/withdrawals.hpp"

#include <algorithm>

#include "bbd/coordinator/slurm/slurm_lists.hpp"
#include "common/encoding/record_file.hpp"
#include "common/plan/site_rules.hpp"
#include "common/runtime/log.hpp"

namespace cistern::coordinator {
namespace {

constexpr Duration kRecheckInterval = 1min;

}  // namespace

Status Withdrawals::load() {
  auto stored = load_record<std::vector<Withdrawn>>(path_);
  if (stored) withdrawn_ = std::move(*stored);
  return stored.code() == ENOENT ? kDone : status_of(stored);
}

Status Withdrawals::reconcile(std::span<const NodeStats> nodes, Instant now) {
  Status all = kDone;
  for (const NodeStats& node : nodes) {
    for (const PoolStats& pool : node.pools) {
      if (pool.name == kPersistentPool) continue;
      const std::pair key(node.name, gres_of(pool.name));
      Status done = kDone;
      if (pool.device_failure.empty()) {
        checked_.erase(key);
        done = restore(key.first, key.second);
      } else if (!checked_.contains(key) || now - checked_[key] >= kRecheckInterval) {
        done = withdraw(key.first, key.second);
        if (done) checked_[key] = now;
      }
      if (!done) all = done.error().within("node " + node.name);
    }
  }
  return all;
}

Status Withdrawals::withdraw(const std::string& node, const std::string& gres) {
  TRY_LET(list, scheduler_.gres_of_node(node));
  const std::string count = count_in(list, gres);
  if (count.empty() || count == "0") return kDone;
  if (const auto old = find(node, gres); old != withdrawn_.end()) withdrawn_.erase(old);
  withdrawn_.push_back({node, gres, count});
  TRY(save());
  log::warn("node {} gets no jobs with a buffer while its device cannot be used", node);
  return scheduler_.set_gres_of_node(node, with_count(list, gres, "0"));
}

Status Withdrawals::restore(const std::string& node, const std::string& gres) {
  const auto found = find(node, gres);
  if (found == withdrawn_.end()) return kDone;
  TRY_LET(list, scheduler_.gres_of_node(node));
  if (const std::string count = count_in(list, gres); count.empty() || count == "0")
    TRY(scheduler_.set_gres_of_node(node, with_count(list, gres, found->count)));
  log::info("node {} gets jobs with a buffer again", node);
  withdrawn_.erase(found);
  return save();
}

std::vector<Withdrawals::Withdrawn>::const_iterator Withdrawals::find(
    const std::string& node, const std::string& gres) const {
  return std::ranges::find_if(
      withdrawn_, [&](const Withdrawn& one) { return one.node == node && one.gres == gres; });
}

Status Withdrawals::save() const {
  return replace_file(path_, pack_record(withdrawn_), Durability::kSynced, scratch_);
}

}  // namespace cistern::coordinator

#include "bbd/coordinator/services/staging_grants.hpp"

#include "common/control/client.hpp"

namespace cistern::coordinator {
namespace {

/// A job that is moving data asks every second, unless it is in the middle of a large work item.
constexpr Duration kShareTtl = 3s;
constexpr uint64_t kUnlimitedBytes = kGiB * kGiB;

}  // namespace

Async<StagingGrant> StagingGrants::take(const RequestStagingGrant& request) {
  const Instant now = clock_.now();
  const bool queues = request.wants_bytes && site_.bytes_per_second;
  const Instant begins = queues ? std::max(granted_until_, now) : now;
  std::erase_if(sharers_, [now](const auto& sharer) { return sharer.second < now; });
  sharers_[request.id] = begins + kShareTtl;
  if (begins - now > kLongPoll) {
    co_await sleep_for(clock_, kLongPoll);
    co_return fail(EAGAIN);
  }
  if (queues) granted_until_ = begins + kStagingGrantTime;
  co_await sleep_for(clock_, begins - now);
  const auto sharers = static_cast<uint32_t>(std::max<size_t>(sharers_.size(), 1));
  co_return StagingGrant{
      site_.bytes_per_second ? *site_.bytes_per_second / (1s / kStagingGrantTime) : kUnlimitedBytes,
      site_.streams ? std::max(*site_.streams / sharers, 1U) : UINT32_MAX, sharers};
}

}  // namespace cistern::coordinator

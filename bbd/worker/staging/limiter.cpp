#include "bbd/worker/staging/limiter.hpp"

#include <algorithm>

namespace cistern::worker {
namespace {

constexpr Duration kRenewInterval = 1s;
constexpr Duration kMinBackoff = 5s;
/// Used while the coordinator does not answer, by a job that has never had a grant. It comes to 10
/// MB/s, which is the least that a site can set.
constexpr StagingGrant kDefaultGrant{500'000, 1, 1};

}  // namespace

StagingLimiter::StagingLimiter(Clock& clock, StagingLimits limits)
    : clock_(clock),
      limits_(limits),
      lanes_{{{Signal(clock)}, {Signal(clock)}, {Signal(clock)}}},
      site_streams_(limits.is_shared ? 1 : UINT32_MAX),
      grant_lock_(clock, 1),
      urgent_done_(clock) {}

Task<stage::StreamSlot> StagingLimiter::take_stream(stage::Purpose purpose) {
  Lane& lane = lanes_.at(raw(purpose));
  while (!has_room(lane)) co_await lane.freed.wait();
  ++lane.taken;
  co_return stage::StreamSlot(&lane, [this](Lane* held) { release_stream(*held); });
}

bool StagingLimiter::has_room(const Lane& lane) const {
  const auto& [stage_ins, drains, fetches] = lanes_;
  const uint32_t transfers = stage_ins.taken + drains.taken;
  return lane.taken == 0 ||
         ((&lane == &fetches ? fetches.taken : transfers) < limits_.streams.value_or(UINT32_MAX) &&
          transfers + fetches.taken < site_streams_);
}

void StagingLimiter::release_stream(Lane& lane) {
  --lane.taken;
  auto& [stage_ins, drains, fetches] = lanes_;
  std::array wake_order{&fetches, &drains, &stage_ins};
  std::ranges::stable_sort(wake_order, {}, &Lane::taken);
  for (Lane* next : wake_order) {
    if (has_room(*next)) next->freed.notify_one();
  }
}

Task<> StagingLimiter::throttle(uint64_t bytes, bool ahead) {
  while (ahead && busy_until_ > clock_.now())
    co_await sleep_for(clock_, busy_until_ - clock_.now());
  const std::chrono::duration<double> cost(
      static_cast<double>(bytes) /
      static_cast<double>(limits_.bytes_per_second.value_or(UINT64_MAX)));
  const Instant start = std::max(busy_until_, clock_.now());
  busy_until_ = start + std::chrono::duration_cast<Duration>(cost);
  co_await sleep_for(clock_, start - clock_.now());
  if (limits_.is_shared) co_await throttle_site(bytes, ahead);
}

Task<> StagingLimiter::throttle_site(uint64_t bytes, bool ahead) {
  while (ahead && urgent_callers_ > 0) co_await urgent_done_.wait();
  if (!ahead) ++urgent_callers_;
  const Semaphore::Permit permit = co_await grant_lock_.acquire();
  while (credit_bytes_ < bytes || clock_.now() >= renew_at_)
    co_await request_grant(credit_bytes_ < bytes);
  credit_bytes_ -= bytes;
  if (!ahead && --urgent_callers_ == 0) urgent_done_.notify_all();
}

/// If the coordinator does not answer, this repeats the last grant, after the wait that the job's
/// share of the rate implies.
Task<> StagingLimiter::request_grant(bool wants_bytes) {
  Result<StagingGrant> reply = fail(ENOTCONN);
  if (const Instant asked = clock_.now(); asked >= backoff_until_) {
    reply = co_await grant_source_(wants_bytes);
    // Back off for ten times as long as the call took, so that a coordinator that hangs costs only
    // a tenth of the time.
    if (!reply) backoff_until_ = clock_.now() + std::max(kMinBackoff, 10 * (clock_.now() - asked));
  }
  if (reply) last_grant_ = *reply;
  const StagingGrant granted = last_grant_.value_or(kDefaultGrant);
  if (!reply && wants_bytes) co_await sleep_for(clock_, kStagingGrantTime * granted.sharers);
  if (wants_bytes) credit_bytes_ += granted.bytes;
  if (std::exchange(site_streams_, granted.streams) < granted.streams) {
    for (Lane& lane : lanes_) lane.freed.notify_all();
  }
  renew_at_ = clock_.now() + kRenewInterval;
}

}  // namespace cistern::worker

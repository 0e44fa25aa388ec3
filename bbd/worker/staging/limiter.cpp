#include "bbd/worker/staging/limiter.hpp"

#include <algorithm>

namespace cistern::worker {
namespace {

constexpr Duration kRenewInterval = 1s;
constexpr Duration kAloneTime = 5s;
/// For a job that has never had one: 10 MB/s, which is the least that a site can set.
constexpr StagingGrant kTurnOfStranger{500'000, 1, 1};

}  // namespace

StagingLimiter::StagingLimiter(Clock& clock, StagingLimits limits)
    : clock_(clock),
      limits_(limits),
      lanes_{{{Signal(clock)}, {Signal(clock)}, {Signal(clock)}}},
      site_streams_(limits.is_shared ? 1 : UINT32_MAX),
      payer_(clock, 1),
      paid_(clock) {}

Task<stage::StreamSlot> StagingLimiter::take_stream(stage::Purpose purpose) {
  Lane& lane = lanes_.at(raw(purpose));
  while (!has_room(lane)) co_await lane.freed.wait();
  ++lane.taken;
  co_return stage::StreamSlot(&lane, [this](Lane* held) { give_back(*held); });
}

bool StagingLimiter::has_room(const Lane& lane) const {
  const auto& [stage_ins, drains, fetches] = lanes_;
  const uint32_t transfers = stage_ins.taken + drains.taken;
  return lane.taken == 0 ||
         ((&lane == &fetches ? fetches.taken : transfers) < limits_.streams.value_or(UINT32_MAX) &&
          transfers + fetches.taken < site_streams_);
}

/// The purpose with the fewest streams is woken first, so that busy ones get equal numbers.
void StagingLimiter::give_back(Lane& lane) {
  --lane.taken;
  auto& [stage_ins, drains, fetches] = lanes_;
  std::array in_turn{&fetches, &drains, &stage_ins};
  std::ranges::stable_sort(in_turn, {}, &Lane::taken);
  for (Lane* next : in_turn) {
    if (has_room(*next)) next->freed.notify_one();
  }
}

Task<> StagingLimiter::throttle(uint64_t bytes, bool ahead) {
  while (ahead && paid_until_ > clock_.now())
    co_await sleep_for(clock_, paid_until_ - clock_.now());
  const std::chrono::duration<double> cost(
      static_cast<double>(bytes) /
      static_cast<double>(limits_.bytes_per_second.value_or(UINT64_MAX)));
  const Instant turn = std::max(paid_until_, clock_.now());
  paid_until_ = turn + std::chrono::duration_cast<Duration>(cost);
  co_await sleep_for(clock_, turn - clock_.now());
  if (limits_.is_shared) co_await throttle_site(bytes, ahead);
}

Task<> StagingLimiter::throttle_site(uint64_t bytes, bool ahead) {
  while (ahead && urgent_payments_ > 0) co_await paid_.wait();
  if (!ahead) ++urgent_payments_;
  const Semaphore::Permit turn = co_await payer_.acquire();
  while (credit_bytes_ < bytes || clock_.now() >= renew_at_)
    co_await request_grant(credit_bytes_ < bytes);
  credit_bytes_ -= bytes;
  if (!ahead && --urgent_payments_ == 0) paid_.notify_all();
}

/// Staging goes on while the coordinator is away, at the share that it last had.
Task<> StagingLimiter::request_grant(bool wants_bytes) {
  Result<StagingGrant> turn = fail(ENOTCONN);
  if (const Instant asked = clock_.now(); asked >= alone_until_) {
    turn = co_await ask_site_(wants_bytes);
    // One that hangs costs a tenth of the time.
    if (!turn) alone_until_ = clock_.now() + std::max(kAloneTime, 10 * (clock_.now() - asked));
  }
  if (turn) last_grant_ = *turn;
  const StagingGrant granted = last_grant_.value_or(kTurnOfStranger);
  if (!turn && wants_bytes) co_await sleep_for(clock_, kStagingGrantTime * granted.sharers);
  if (wants_bytes) credit_bytes_ += granted.bytes;
  if (std::exchange(site_streams_, granted.streams) < granted.streams) {
    for (Lane& lane : lanes_) lane.freed.notify_all();
  }
  renew_at_ = clock_.now() + kRenewInterval;
}

}  // namespace cistern::worker

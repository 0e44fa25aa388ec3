// How jobs share the site's limits on backing storage.
#include "bbd/worker/staging/limiter.hpp"

#include <deque>

#include "bbd/coordinator/services/staging_grants.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_clock.hpp"

namespace cistern::worker {
namespace {

constexpr uint64_t kSiteRate = 100 * kMiB;

struct SharedSite {
  struct Mover {
    StagingLimiter limiter;
    uint64_t moved_bytes = 0;
    uint32_t streams = 0;
  };

  /// A job that moves pieces of that size on so many streams, each of which takes that long.
  Mover& add(uint64_t piece_bytes, int streams, Duration piece_time = 1ms) {
    const BufferId id{static_cast<uint32_t>(movers.size() + 1), 0};
    Mover& mover = movers.emplace_back(Mover{StagingLimiter(clock, {.is_shared = true})});
    mover.limiter.set_grant_source(std::bind_front(&SharedSite::ask, this, id));
    for (int stream = 0; stream < streams; ++stream)
      running.spawn(move(mover, stage::Purpose::kDrain, piece_bytes, piece_time));
    return mover;
  }

  Async<StagingGrant> ask(BufferId id, bool wants_bytes) {
    if (is_away) co_return fail(ENOTCONN);
    const RequestStagingGrant request{id, wants_bytes};
    co_return co_await grants.take(request);
  }

  Task<> move(Mover& mover, stage::Purpose purpose, uint64_t piece_bytes, Duration piece_time) {
    while (!is_over) {
      const stage::StreamSlot stream = co_await mover.limiter.take_stream(purpose);
      ++mover.streams;
      co_await mover.limiter.throttle(piece_bytes, false);
      mover.moved_bytes += piece_bytes;
      co_await sleep_for(clock, piece_time);
      --mover.streams;
    }
  }

  Task<> take(Mover& mover, stage::Purpose purpose, std::deque<stage::StreamSlot>& held) const {
    stage::StreamSlot stream = co_await mover.limiter.take_stream(purpose);
    if (!is_over) held.push_back(std::move(stream));
  }

  /// Each job's part of the site's rate over a minute, in percent.
  std::vector<uint64_t> shares() {
    for (Mover& mover : movers) mover.moved_bytes = 0;
    clock.pass(1min);
    std::vector<uint64_t> percents;
    for (const Mover& mover : movers)
      percents.push_back(((mover.moved_bytes * 100 / 60) + (kSiteRate / 2)) / kSiteRate);
    return percents;
  }

  void finish() {
    is_over = true;
    clock.finish(running.join());
  }

  fakes::FakeClock clock;
  coordinator::StagingGrants grants{clock, {kSiteRate, 12}};
  std::list<Mover> movers;
  Gate running{clock};
  bool is_away = false;
  bool is_over = false;
};

using Shares = std::vector<uint64_t>;

TEST_CASE_METHOD(SharedSite, "Busy jobs get equal shares of the site's rate, whatever their size") {
  add(16 * kMiB, 64);
  CHECK(shares() == Shares{100});
  add(kMiB, 1);
  CHECK(shares() == Shares{50, 50});

  SECTION("what a slow one leaves goes to the others") {
    add(100 * kMiB, 1, 1h);
    clock.pass(5s);
    CHECK(shares() == Shares{50, 50, 0});
  }
  SECTION("they keep their shares while the coordinator is away") {
    is_away = true;
    const Shares alone = shares();
    CHECK(alone[0] + alone[1] <= 100);
    CHECK(std::min(alone[0], alone[1]) >= 45);
  }
  finish();
}

TEST_CASE_METHOD(SharedSite, "Jobs divide the site's streams") {
  const Mover& first = add(kKiB, 64, 300ms);
  clock.pass(5s);
  CHECK(first.streams == 12);
  const Mover& second = add(kKiB, 64, 300ms);
  clock.pass(5s);
  CHECK(first.streams == 6);
  CHECK(second.streams == 6);
  finish();
}

TEST_CASE_METHOD(SharedSite, "A job's fetches and transfers have one share of the site's streams") {
  Mover& job = add(kKiB, 64, 1h);
  clock.pass(5s);
  REQUIRE(job.streams == 12);
  for (int stream = 0; stream < 64; ++stream)
    running.spawn(move(job, stage::Purpose::kFetch, kKiB, 1min));
  clock.pass(5s);
  CHECK(job.streams == 13);  // The transfers may all be waiting for that one.
  clock.pass(90min);
  CHECK(job.streams == 12);
  finish();
}

TEST_CASE_METHOD(SharedSite, "A job's fetches leave half of its streams to its drain") {
  Mover& job = add(kKiB, 0);
  clock.finish(job.limiter.throttle(kKiB, false));
  std::deque<stage::StreamSlot> fetches;
  std::deque<stage::StreamSlot> drains;
  for (int spec = 0; spec < 64; ++spec) running.spawn(take(job, stage::Purpose::kFetch, fetches));
  for (int spec = 0; spec < 64; ++spec) running.spawn(take(job, stage::Purpose::kDrain, drains));
  for (int round = 0; round < 20; ++round) {
    clock.pass(1ms);
    fetches.pop_front();
  }
  clock.pass(1ms);
  CHECK(fetches.size() == 6);
  CHECK(drains.size() == 6);
  is_over = true;
  fetches.clear();
  drains.clear();
  finish();
}

}  // namespace
}  // namespace cistern::worker

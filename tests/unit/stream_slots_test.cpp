// A buffer's streams to backing storage, as workers other than the leader take them.
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::worker::streams {
namespace {

using stage::Purpose;
using stage::StreamSlot;

struct OneStream : fakes::FakeBuffer {
  OneStream() : FakeBuffer(3, "#BB buffer capacity=48MiB") {
    staging_limits.streams = 1;
    make_backing_mortal();
  }

  Task<StreamSlot> take(uint32_t on, Purpose purpose = Purpose::kFetch) {
    return node(on).staging().context().copy_pool.take_stream(purpose);
  }
  Task<> take_and_give_back(uint32_t on) { std::ignore = co_await take(on); }
  Duration time_to_take(uint32_t on) {
    const Instant asked = clock.now();
    run(take_and_give_back(on));
    return clock.now() - asked;
  }
};

TEST_CASE_METHOD(OneStream, "A stage-in, a drain and a fetch never wait for each other's stream") {
  const Instant asked = clock.now();
  const StreamSlot stage_in = run(take(1, Purpose::kStageIn));
  const StreamSlot drain = run(take(1, Purpose::kDrain));
  const StreamSlot fetch = run(take(2, Purpose::kFetch));
  CHECK(clock.now() - asked < 1s);
}

TEST_CASE_METHOD(OneStream,
                 "A worker that falls silent wastes one stream, however many it wanted") {
  StreamSlot held = run(take(0));
  for (int spec = 0; spec < 50; ++spec) detach(take_and_give_back(1));
  clock.pass(1s);
  transport(1).close();
  held.reset();
  CHECK(time_to_take(2) < 1min);
  clock.pass(10min);
}

TEST_CASE_METHOD(OneStream, "Workers wait for a silent leader once, and then go on uncounted") {
  transport(0).close();
  CHECK(time_to_take(1) > 1s);
  CHECK(time_to_take(1) == 0s);
  clock.pass(10min);
}

}  // namespace
}  // namespace cistern::worker::streams

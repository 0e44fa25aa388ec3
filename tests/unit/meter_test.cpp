// What a worker measures, and how the coordinator keeps it.
#include "bbd/worker/report/meter.hpp"

#include "bbd/coordinator/slurm/slurm_lists.hpp"
#include "bbd/coordinator/state/traces.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::report {
namespace {

struct MeterFixture {
  [[nodiscard]] Duration waited(Cause cause) {
    return Duration(meter.take().tally.waited_ns[raw(cause)]);
  }
  [[nodiscard]] Duration waited() { return Duration(meter.take().series.total().waited_ns); }

  fakes::FakeClock clock;
  int wakeups = 0;
  Meter meter{clock, false, [this] { ++wakeups; }};
};

TEST_CASE_METHOD(MeterFixture, "Calls that overlap divide their time, and count it once") {
  Call reading(&meter, Cause::kMetadata);
  clock.pass(1s);
  Call syncing(&meter, Cause::kSyncs);
  clock.pass(4s);
  reading.end_read(4096, Source::kLocal);
  clock.pass(2s);
  syncing.end();
  clock.pass(10s);
  CHECK(waited(Cause::kSmallReads) == 3s);
  CHECK(waited(Cause::kSyncs) == 4s);
  CHECK(waited() == 7s);
  CHECK(meter.take().tally.reads[0].latency.percentile_ns(1) == Approx(5e9).epsilon(1.0 / 16));
  for (const Slot& slot : meter.take().series.slots) CHECK(slot.waited_ns <= kSecondNs);
}

TEST_CASE_METHOD(MeterFixture, "The reads that a restore makes are the restore's time") {
  Call restoring(&meter, Cause::kRestores);
  Call reading(&meter, Cause::kMetadata);
  clock.pass(2s);
  reading.end_read(kMiB, Source::kRemote);
  restoring.end();
  CHECK(waited(Cause::kRestores) == 2s);
  CHECK(waited(Cause::kRemoteReads) == 0s);
  CHECK(meter.take().tally.reads[raw(Source::kRemote)].bytes == kMiB);
  CHECK(meter.take().series.total().operations() == 1);
}

TEST_CASE_METHOD(MeterFixture,
                 "A meter has changes only after something has happened, or while a call waits") {
  meter.take();
  clock.pass(1h);
  meter.observe({}, {});
  CHECK_FALSE(meter.has_changes());
  Call stuck(&meter, Cause::kMetadata);
  Call(&meter, Cause::kMetadata).end(ENOSPC);
  CHECK(wakeups == 1);
  clock.pass(1min);
  CHECK(waited() == 1min);
  CHECK(meter.has_changes());
  stuck.end();
  CHECK(meter.take().tally.enospc_calls == 1);
  CHECK_FALSE(meter.has_changes());
}

TEST_CASE_METHOD(MeterFixture, "The trace of a year's job fits in a message, and loses no byte") {
  Usage usage;
  SaveLog saves;
  for (uint64_t day = 1; day <= 365; ++day) {
    for (const Source source : {Source::kLocal, Source::kRemote, Source::kBacking}) {
      Call reading(&meter, Cause::kMetadata);
      clock.pass(1h);
      reading.end_read(1000, source);
    }
    usage.drained.bytes += 7;
    saves.note({std::string(255, 'n'), day, 0, 0, 1, 1});
    meter.observe(usage, saves);
    clock.pass(21h);
  }
  const Trace& trace = meter.take();
  CHECK(wire::encode(trace).size() <= PackedTrace::kMaxBytes);
  CHECK(trace.series.slots.size() > TimeSeries::kMaxSlots / 2);
  CHECK(trace.series.total().read_bytes == 365 * 3000UL);
  CHECK(trace.series.total().drained_bytes == 365 * 7UL);
  CHECK(waited() == 365 * 3h);
  CHECK(trace.checkpoints.saves.size() + trace.checkpoints.omitted == 365);
  CHECK(trace.checkpoints.saves.front().sequence == 1);
  CHECK(trace.checkpoints.saves.back().sequence == 365);
}

TEST_CASE("Percentiles are right to within a sixteenth") {
  Histogram histogram;
  CHECK(histogram.percentile_ns(0.5) == 0);
  for (uint64_t micros = 1; micros <= 10'000; ++micros) histogram.count(micros * 1000);
  for (const double fraction : {0.001, 0.5, 0.9, 0.99, 1.0})
    CHECK(histogram.percentile_ns(fraction) == Approx(fraction * 1e7).epsilon(1.0 / 16));
}

TEST_CASE("The coordinator keeps the latest trace of each of a node's last few workers") {
  const fakes::Scratch state;
  const BufferId id{7, 1};
  coordinator::Traces traces(state / "reports");
  for (int64_t incarnation = 1; incarnation <= 10; ++incarnation) {
    for (const char* body : {"early", "late"})
      fakes::must(traces.keep(id, NodeId{3}, {incarnation, copy_of(bytes_of(body))}));
  }
  coordinator::Traces restarted(state / "reports");
  restarted.load(id);
  CHECK(restarted.bytes() == traces.bytes());
  const std::vector<PackedTrace> lives = restarted.of(id, NodeId{3});
  REQUIRE(lives.size() == coordinator::Traces::kMaxIncarnations);
  CHECK(lives.back().began_ns == 10);
  CHECK(text_of(lives.front().body) == "late");

  state.put("reports/7.1/3", "damaged");
  CHECK(restarted.of(id, NodeId{3}).empty());
  fakes::must(restarted.forget(id));
  CHECK(restarted.bytes() == 0);
  CHECK(state.list("reports").empty());
}

TEST_CASE("A job's GPUs are those whose indices Slurm gives") {
  using Names = std::vector<std::string>;
  using coordinator::gpus_in;
  CHECK(gpus_in("gpu:2(IDX:0-1)") == Names{"0", "1"});
  CHECK(gpus_in("cistern(CNT:64),gpu:a100:3(IDX:0-1,3),gpu:t4:1(IDX:5)") ==
        Names{"0", "1", "3", "5"});
  CHECK(gpus_in("cistern:64,gpu(IDX:2)") == Names{"2"});
  CHECK(gpus_in("gpu:0(IDX:N/A),gpuish:1(IDX:0),nic:1(IDX:1)").empty());
  CHECK(gpus_in("").empty());
}

}  // namespace
}  // namespace cistern::report

// From traces to a verdict, and its forms.
#include <nlohmann/json.hpp>

#include "bbctl/report/forms.hpp"
#include "bbctl/report/verdict.hpp"
#include "common/async/clock.hpp"
#include "common/encoding/wire.hpp"
#include "tests/catch.hpp"

namespace cistern::report {
namespace {

/// The moment so many seconds after the buffer was admitted.
constexpr int64_t at(int64_t seconds) { return (1'800'000'000 + seconds) * kSecondNs; }

/// A job that ran on two nodes from second 20 to second 1020, and did nothing.
struct RunFixture {
  static Trace trace_of(int64_t from, int64_t until) {
    return {.began_ns = at(from),
            .until_ns = at(until),
            .job_ended_ns = until >= 1020 ? at(1020) : 0,
            .restarted = from > 0,
            .series = TimeSeries::spanning(at(from) / kSecondNs, at(until) / kSecondNs, 1),
            .tally = Tally::zeroed()};
  }

  void wait(size_t node, Cause cause, Duration time) {
    Trace& trace = traces[node].back();
    trace.tally.waited_ns[raw(cause)] += static_cast<uint64_t>(time.count());
    trace.series.slots.back().waited_ns += static_cast<uint64_t>(time.count());
  }

  void use_gpu(size_t node, uint64_t percent) {
    traces[node].back().gpus = 1;
    traces[node].back().series.slots.back().add({.gpu_percent_sum = percent, .gpu_samples = 1});
  }

  [[nodiscard]] Analysis analysis() const { return analyse(run, traces); }
  [[nodiscard]] Verdict verdict() const { return judge(analysis()); }

  Run run{.id = {42, 0},
          .phase = Phase::kReleased,
          .timestamps = {at(0), at(19), at(20), at(1020), at(1021)},
          .now_ns = at(5000),
          .bytes_per_node = 100 * kMiB,
          .nodes = {{"n1"}, {"n2"}}};
  std::vector<std::vector<Trace>> traces{{trace_of(0, 1021)}, {trace_of(0, 1021)}};
};

TEST_CASE_METHOD(RunFixture, "Interception is advised where it would help, unless the job has it") {
  wait(0, Cause::kSyncs, 200s);
  CHECK(verdict().advice.empty());
  wait(0, Cause::kSmallWrites, 40s);
  wait(0, Cause::kLargeReads, 40s);
  REQUIRE(verdict().advice.size() == 1);
  CHECK_THAT(verdict().advice[0],
             Catch::StartsWith(
                 "8.0% of the time went on reads and writes through the kernel: `intercept=yes`"));
  traces[1].back().intercepted = {1, kMiB};
  CHECK(verdict().advice.empty());
}

TEST_CASE_METHOD(RunFixture, "The verdict names the node and the cause that held a job back") {
  wait(0, Cause::kSyncs, 200s);
  wait(1, Cause::kSmallReads, 410s);
  CHECK_THAT(
      verdict().sentence,
      Catch::StartsWith(
          "storage held this job back: 41% of the time in small reads on n2; use `#BB dataset`"));
  CHECK(verdict().advice.empty());
  wait(1, Cause::kSaves, 90s);
  CHECK_THAT(verdict().sentence, Catch::Contains("on n2, and 50% in all;"));
  REQUIRE(verdict().advice.size() == 1);
  CHECK_THAT(verdict().advice[0], Catch::StartsWith("9.0% of the time went on checkpoint saves"));
  CHECK(verdict().cause == Cause::kSmallReads);
}

TEST_CASE_METHOD(RunFixture, "Small waits on every node do not add up to a guilty verdict") {
  CHECK(verdict().sentence == "storage did not hold this job back: it never waited for Cistern");
  for (const size_t node : {0U, 1U}) wait(node, Cause::kLargeWrites, 80s);
  CHECK(verdict().held_back == false);
  CHECK_THAT(verdict().sentence, Catch::Contains("it waited 8.0% of the time"));
  CHECK(verdict().advice.empty());
}

TEST_CASE_METHOD(RunFixture, "A job of a second is not blamed on storage") {
  run.timestamps.ended_ns = at(21);
  wait(0, Cause::kMetadata, 600ms);
  CHECK(verdict().held_back == false);
  CHECK_THAT(verdict().sentence, Catch::Contains("too short to matter"));
}

TEST_CASE_METHOD(RunFixture, "Only a node's own busy GPUs excuse its waits") {
  wait(0, Cause::kLargeReads, 700s);
  use_gpu(1, 100);
  CHECK(verdict().held_back == true);
  use_gpu(0, 96);
  CHECK(verdict().held_back == false);
  CHECK_THAT(verdict().sentence, Catch::Contains("its GPUs were 96% busy all the same"));
}

TEST_CASE_METHOD(RunFixture, "Idle GPUs are not blamed on storage that nobody waited for") {
  use_gpu(0, 20);
  CHECK(verdict().held_back == false);
  REQUIRE(verdict().advice.size() == 1);
  CHECK_THAT(verdict().advice[0], Catch::Contains("only 20% busy"));
}

TEST_CASE_METHOD(RunFixture,
                 "A long stage-in holds a job back, and a long drain only gets advice") {
  run.timestamps.settled_ns = at(1500);
  traces[0][0].series.slots[0].drained_bytes = kGiB;
  CHECK(verdict().held_back == false);
  CHECK_THAT(verdict().advice.at(0), Catch::Contains("when=closed"));
  run.timestamps.running_ns = at(519);
  CHECK(verdict().held_back == true);
  CHECK_THAT(verdict().sentence, Catch::Contains("50% of its nodes' time went on stage-in"));
}

TEST_CASE_METHOD(RunFixture, "A call that has not returned shows while the job runs") {
  run.phase = Phase::kRunning;
  run.timestamps.ended_ns = run.timestamps.settled_ns = 0;
  run.now_ns = at(120);
  traces = {{trace_of(0, 120)}, {trace_of(0, 20)}};
  traces[0][0].series.slots[0].waited_ns = 101 * kSecondNs;
  CHECK(analysis().gaps.empty());
  CHECK_THAT(
      verdict().sentence,
      Catch::StartsWith(
          "so far, storage held this job back: 100% of the time on n1 in calls that had yet"));
}

TEST_CASE_METHOD(RunFixture, "Advice on capacity follows the peak") {
  run.bytes_per_node = 50 * kGiB;
  traces[0][0].peak_bytes = traces[1][0].peak_bytes = 2 * kGiB;
  CHECK_THAT(verdict().advice.at(0), Catch::Contains("`capacity=7GiB` would do"));
  traces[0][0].peak_bytes = traces[1][0].peak_bytes = 48 * kGiB;
  CHECK_THAT(verdict().advice.at(0), Catch::Contains("raise `capacity=`"));
  run.is_cache = true;
  CHECK(verdict().advice.empty());
  traces[1][0].tally.enospc_calls = 3;
  CHECK_THAT(verdict().advice.at(0), Catch::Contains("full for 3 of its calls"));
}

TEST_CASE_METHOD(RunFixture, "A restarted worker's traces add up, with a gap between them") {
  traces[0] = {trace_of(0, 100), trace_of(130, 1021)};
  traces[0][0].series.slots[50].read_bytes = 5;
  traces[0][1].series.slots[50].read_bytes = 7;
  traces[0][0].checkpoints.note({"c", 1, 10, 99, at(90), at(91)});
  traces[0][1].checkpoints.note({.name = "c", .sequence = 1, .version = 10, .drained_ns = at(140)});
  const Analysis whole = analysis();
  CHECK(whole.whole.series.total().read_bytes == 12);
  CHECK(whole.nodes[0].series.slots.at(50 / 8).read_bytes == 5);
  REQUIRE(whole.gaps.size() == 1);
  CHECK(std::pair(whole.gaps[0].from_ns, whole.gaps[0].to_ns) == std::pair(at(100), at(130)));
  REQUIRE(whole.checkpoints.saves.size() == 1);
  CHECK(whole.checkpoints.saves[0].captured_ns == at(90));
  CHECK(whole.checkpoints.saves[0].drained_ns == at(140));
  CHECK_THAT(verdict().sentence, Catch::Contains("as far as its gaps let one tell"));
}

TEST_CASE_METHOD(RunFixture, "A lost node, a silent one and a senseless trace are gaps") {
  run.nodes[0].lost = true;
  traces = {{trace_of(0, 300)}, {trace_of(0, 900)}};
  CHECK_THAT(as_text(analysis()),
             Catch::Contains("of n1 from 0:05:00.00 to 0:17:01.00: it was lost") &&
                 Catch::Contains("of n2 from 0:15:00.00 to 0:17:01.00: its worker's last"));
  Trace senseless = trace_of(0, 1021);
  senseless.series.slot_seconds = 0;
  const std::vector<PackedTrace> packed{{1, wire::encode(senseless)}, {2, Bytes(9)}};
  traces = {unpack(packed), {}};
  CHECK(analysis().gaps.size() == 2);
  CHECK_FALSE(verdict().held_back.has_value());
}

TEST_CASE_METHOD(RunFixture, "A coordinator that heard of the end late does not lengthen the run") {
  run.timestamps.ended_ns = run.timestamps.settled_ns = at(4000);
  CHECK(analysis().run_ns() == 1000 * kSecondNs);
}

TEST_CASE_METHOD(RunFixture, "A user's names stay text in every form") {
  const std::string name = "<script>'\"&\x1b[2J\xc2\x9b\n\xff";
  run.name = run.failure = name;
  traces[0][0].checkpoints.note({name, 1, 1, 1, at(30), at(31), at(32)});
  for (const int64_t running_ns : {at(20), int64_t{0}}) {
    run.timestamps.running_ns = running_ns;
    for (const std::string& form : {as_text(analysis()), as_html(analysis())})
      CHECK_THAT(form, Catch::Contains(R"(\x1b[2J\xc2\x9b\x0a)") && !Catch::Contains("\x1b"));
    CHECK_THAT(as_html(analysis()),
               Catch::Contains("&#60;script&#62;&#39;&#34;&#38;") && !Catch::Contains("<script"));
    CHECK_THAT(as_json(analysis()),
               Catch::Contains(R"(\u001b[2J\u009b\n)") && !Catch::Contains("\x9b"));
    CHECK(nlohmann::json::parse(as_json(analysis()))["name"] ==
          name.substr(0, name.size() - 1) + "\uFFFD");
  }
}

TEST_CASE_METHOD(RunFixture, "Backquotes in a user's path are not taken for markup") {
  run.timestamps.running_ns = 0;
  run.failure = "cannot find '`pwd`/in'";
  CHECK_THAT(as_html(analysis()), Catch::Contains("its buffer: cannot find &#39;`pwd`/in&#39;"));
}

}  // namespace
}  // namespace cistern::report

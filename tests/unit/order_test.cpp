// Which jobs wait for which, and what their output is told.
#include <deque>

#include "bbd/coordinator/lifecycle/leftovers.hpp"
#include "bbd/coordinator/lifecycle/lifecycle.hpp"
#include "bbd/coordinator/lifecycle/notices.hpp"
#include "bbd/coordinator/lifecycle/predecessors.hpp"
#include "tests/catch.hpp"

namespace cistern::coordinator {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

/// A one-node job with an output file, whose worker serves.
struct OrderFixture {
  Record record =
      new_record({.id = {42, 1}, .nodes = {{"n1", {}}}, .output = "/out", .plan = Plan{}}, {});
  Observations observed{.silent = {false}};
  WorkerReport worker{.address = {std::byte{1}}, .serving = true};

  Phase step() {
    record.nodes[0].worker = worker;
    advance(record, observed);
    return record.desired.phase;
  }
  /// Takes the notices for the job's output, as NoticeDelivery does.
  std::string take_notices() { return std::exchange(record.pending_notices, {}); }
  void run() {
    worker.stage_in = Outcome{};
    REQUIRE(step() == Phase::kRunning);
  }
  void fail_drain() {
    run();
    worker.quiesced = true;
    worker.drained_attempt = 1;
    worker.drain.failure = "disk full";
    step();
  }
  void hold() {
    fail_drain();
    take_notices();
    REQUIRE(step() == Phase::kHeld);
  }
};

Record draining_to(const std::string& destination, JobFacts facts = {}) {
  Record writer{.desired = {.phase = Phase::kDraining}};
  writer.job.plan->stage_out.push_back({.destination = Location::parse(destination)});
  writer.job.plan->facts = std::move(facts);
  return writer;
}

TEST_CASE("A dependency names the buffers of the jobs whose end it waited for") {
  const Record job = draining_to("/p", {.name = "step", .job_id = "7"});
  const Record task = draining_to(
      "/p", {.job_id = "12", .is_array = true, .array_job_id = "10", .array_task_id = "2"});
  const auto names = [](const char* text, const Record& writer, const char* index = "") {
    return Dependencies(text, 0, "step", index).include(writer);
  };
  for (const char* text : {"7", "afterok:7", "AfterAny:6:7", "after:5+1,afternotok:7",
                           "afterok:6?afterok:7", "aftercorr:7", "singleton"})
    CHECK(names(text, job));
  for (const char* text : {"", "after:7", "afterok:70", ":", "_*"}) CHECK_FALSE(names(text, job));
  for (const char* text : {"afterok:10", "afterok:10_*", "afterok:10_2", "afterok:12"})
    CHECK(names(text, task));
  CHECK_FALSE(names("afterok:10_3,singleton", task));
  CHECK(names("aftercorr:10", task, "2"));
  CHECK_FALSE(names("aftercorr:10", task, "3"));
  CHECK_FALSE(Dependencies("singleton", 1, "step", "").include(job));

  Record scratch = job;
  scratch.job.plan->stage_out.clear();
  CHECK_FALSE(names("afterok:7", scratch));
}

TEST_CASE("A drain concerns a stage-in that names its place by a link or by wildcards") {
  Record writer = draining_to("/home/link/out");
  Record reader;
  reader.job.plan->stage_in.push_back({.source = Location::parse("/p/o*/file")});
  CHECK_FALSE(has_input_for(writer, reader));
  writer.aliases = {{Location::parse("/home/link/out"), Location::parse("/p/out")}};
  CHECK(has_input_for(writer, reader));
  reader.job.plan->stage_in.front().source = Location::parse("/scratch/in");
  CHECK_FALSE(has_input_for(writer, reader));
  reader.aliases = {{Location::parse("/scratch/in"), Location::parse("/p/out/in")}};
  CHECK(has_input_for(writer, reader));
}

TEST_CASE("Submission info survives its way through a job's script") {
  const SubmissionInfo submission_info =
      submission_info_in("#!/bin/sh\n#CISTERN_JOB 1 MiB\n#CISTERN_JOB from " +
                         to_string(SubmissionInfo{UINT64_MAX, 7, "afterok:5"}) + "\ntrue");
  CHECK(to_string(submission_info) == "18446744073709551615 7 afterok:5");
  for (const char* line : {"", "x", "-1 99999999999"})
    CHECK(to_string(parse_submission_info(line)) == to_string(SubmissionInfo{}));
}

TEST_CASE_METHOD(OrderFixture, "A job waits for its submitter, but not for good") {
  const bool own_script = GENERATE(false, true);
  const Record submitter{.job = {.script_digest = own_script ? 0U : 1U}};
  record.job.submission_info.submitter = 41;
  observed.submitter = &submitter;
  observed.now = own_script ? 899 : 59;
  CHECK(step() == Phase::kStarting);
  ++observed.now;
  CHECK(step() == Phase::kStagingIn);
  run();
  CHECK_THAT(record.desired.opening, Catch::Contains("--dependency=afterany:41"));
  CHECK(record.pending_notices.empty());
}

TEST_CASE_METHOD(OrderFixture, "A run waits for its job's held one, and is told what that lost") {
  Record earlier = draining_to("/p");
  earlier.job.id = {42, 0};
  earlier.desired = {.phase = Phase::kHeld, .failure = "a.restart is lost"};
  earlier.timestamps.running_ns = kSecond;
  observed.predecessors = observed.earlier_runs = {&earlier};
  CHECK(step() == Phase::kStarting);
  observed.predecessors.clear();
  CHECK(step() == Phase::kStagingIn);
  run();
  CHECK_THAT(record.desired.opening, Catch::Contains("(restart 0): a.restart is lost") &&
                                         Catch::Contains("bbctl discard 42"));
}

TEST_CASE_METHOD(OrderFixture, "Held data is set aside only for its job's next run, and in time") {
  record.job.plan->stage_out.push_back({.destination = Location::parse("/p")});
  observed.node_wait = 120;
  observed.node_missing = GENERATE(false, true);
  observed.requeued = GENERATE(false, true);
  hold();
  CHECK(is_undrained(record) == (!observed.requeued || observed.node_missing));
  observed.now = 120;
  CHECK(step() == Phase::kHeld);
  CHECK(is_undrained(record) == !observed.requeued);
}

TEST_CASE_METHOD(OrderFixture, "A drain ends once the output has been told, or cannot be") {
  fail_drain();
  CHECK(step() == Phase::kDraining);
  CHECK_THAT(record.pending_notices,
             Catch::Matches("cistern: error: disk full\ncistern: note: .*retry.*\n"));
  SECTION("it is told") { take_notices(); }
  SECTION("it cannot be") { observed.output_unreachable = true; }
  CHECK(step() == Phase::kHeld);

  take_notices();
  retry(record, {});
  worker.drained_attempt = 2;
  step();
  CHECK_THAT(take_notices(), Catch::Contains("disk full"));
}

TEST_CASE_METHOD(OrderFixture, "A worker's restart and its warnings are each told once") {
  run();
  worker.address = {std::byte{2}};
  worker.warnings = {"line\x1b"};
  step();
  CHECK_THAT(take_notices(), Catch::Contains("worker on node n1 died, and was restarted") &&
                                 Catch::Contains("warning: line") && !Catch::Contains("\x1b"));
  ++observed.now;
  step();
  CHECK(record.pending_notices.empty());
}

TEST_CASE_METHOD(OrderFixture, "Data that was due to expire in an outage is kept for another day") {
  constexpr int64_t kDay = 24 * 3600L;
  observed.keep_held = 7 * kDay;
  hold();
  observed.now = 10 * kDay;
  CHECK(step() == Phase::kHeld);
  CHECK(record.desired.expires_at == 11 * kDay);
  CHECK_THAT(take_notices(), Catch::Contains("more time"));
  observed.now += kDay + 1;
  observed.listening_seconds = kDay + 1;
  CHECK(step() == Phase::kReleased);
  CHECK_THAT(take_notices(), Catch::Contains("has expired"));
}

TEST_CASE_METHOD(OrderFixture, "Leftovers fail the drain of a job that succeeded, and no other's") {
  run();
  worker.quiesced = true;
  worker.drained_attempt = 1;
  worker.drain.leftovers = "2 files";
  CHECK(step() == Phase::kDraining);
  observed.job_ended = true;
  observed.job_failed = GENERATE(false, true);
  step();
  CHECK_THAT(take_notices(),
             Catch::Contains("no stage_out takes 2 files") && Catch::Contains("bbctl cp 42:PATH"));
  CHECK(step() == Phase::kHeld);
  CHECK(record.desired.failure.empty() == observed.job_failed);
  CHECK(holds_only_leftovers(record) == observed.job_failed);
  CHECK(is_undrained(record) == !observed.job_failed);
}

TEST_CASE("A thousand failing tasks keep a few buffers on a node, which are evicted in turn") {
  std::deque<Record> all;
  const auto add = [&](BufferId id, const char* node, Phase phase) -> Record& {
    Record& record =
        all.emplace_back(new_record({.id = id, .nodes = {{node, {}}}, .plan = Plan{}}, {}));
    record.desired.phase = phase;
    record.evictable = phase == Phase::kHeld;
    record.nodes[0].gone = false;
    record.timestamps.ended_ns = std::ssize(all);
    return record;
  };
  const auto evict_all = [&] {
    std::vector<const Record*> records;
    records.reserve(all.size());
    for (const Record& record : all) records.push_back(&record);
    const std::set<BufferId> chosen = choose_evictions(records);
    for (Record& record : all) {
      record.nodes[0].gone = record.desired.phase == Phase::kReleased;
      if (chosen.contains(record.job.id)) evict(record);
    }
    return chosen;
  };
  for (uint32_t job = 1; job <= 1000; ++job)
    add({job, 0}, job % 2 == 0 ? "n2" : "n1", Phase::kHeld);
  add({1001, 0}, "n1", Phase::kHeld).evictable = false;
  CHECK(evict_all().size() == 1000 - (2 * kMaxLeftoversPerNode));
  CHECK(evict_all().empty());

  Record& waiting = add({1002, 0}, "n1", Phase::kStarting);
  waiting.nodes[0].wait_reason = "no room";
  CHECK(evict_all() == std::set<BufferId>{{993, 0}});
  CHECK(evict_all().empty());  // Until that one has been erased.
  CHECK(evict_all() == std::set<BufferId>{{995, 0}});
  waiting.nodes[0].wait_reason.clear();
  add({1000, 1}, "n3", Phase::kReleased);
  CHECK(evict_all() == std::set<BufferId>{{1000, 0}});
}

}  // namespace
}  // namespace cistern::coordinator

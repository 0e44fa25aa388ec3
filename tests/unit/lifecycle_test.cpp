// The coordinator's decisions.
#include "bbd/coordinator/lifecycle/lifecycle.hpp"

#include "bbd/coordinator/lifecycle/predecessors.hpp"
#include "bbd/coordinator/slurm/output_path.hpp"
#include "tests/catch.hpp"

namespace cistern::coordinator {
namespace {

struct LifecycleFixture {
  Record record = new_record({.nodes = {{"n1", {}}, {"n2", {}}}, .plan = Plan{}}, {});
  Observations observed{.silent = {false, false}};
  std::array<WorkerReport, 2> workers{};

  Phase step() {
    for (size_t node = 0; node < 2; ++node) record.nodes[node].worker = workers.at(node);
    advance(record, observed);
    return record.desired.phase;
  }
  void start() {
    workers = {{{.address = {std::byte{1}}, .serving = true, .stage_in = Outcome{}},
                {.address = {std::byte{2}}, .serving = true}}};
    REQUIRE(step() == Phase::kRunning);
  }
  void drain() {
    start();
    workers[0].quiesced = workers[1].quiesced = true;
    REQUIRE(step() == Phase::kDraining);
  }
};

TEST_CASE_METHOD(LifecycleFixture, "Each phase waits for every node") {
  workers[0].address = {std::byte{1}};
  step();
  CHECK(record.desired.membership.epoch == Epoch{0});
  workers[1].address = {std::byte{2}};
  workers[0].serving = true;
  CHECK(step() == Phase::kStarting);
  CHECK(record.desired.membership.epoch == Epoch{1});
  workers[1].serving = true;
  CHECK(step() == Phase::kStagingIn);
  workers[0].stage_in = Outcome{};
  workers[0].quiesced = true;
  CHECK(step() == Phase::kRunning);
  workers[1].quiesced = true;
  CHECK(step() == Phase::kDraining);
  const uint64_t revision = record.desired.revision;
  CHECK(step() == Phase::kDraining);
  CHECK(record.desired.revision == revision);
  workers[0].drained_attempt = 1;
  CHECK(step() == Phase::kReleased);
}

TEST_CASE_METHOD(LifecycleFixture,
                 "Held data expires after the site's time, unless a node is away") {
  observed.keep_held = GENERATE(0, 100);
  observed.listening_seconds = 100;
  observed.node_missing = GENERATE(false, true);
  drain();
  workers[0].drain.failure = "full";
  for (const uint32_t attempt : {1U, 2U}) {
    workers[0].drained_attempt = attempt;
    REQUIRE(step() == Phase::kHeld);
    observed.now += 50;
    REQUIRE(step() == Phase::kHeld);
    if (attempt == 1) retry(record, {});
  }
  ++observed.now;
  const bool kept = observed.keep_held == 0 || observed.node_missing;
  CHECK(step() == (kept ? Phase::kHeld : Phase::kReleased));
}

TEST_CASE_METHOD(LifecycleFixture,
                 "A node that cannot start is named, and the job is not left hanging") {
  SECTION("it says why") { record.nodes[1].failure = "no device"; }
  SECTION("it says nothing") { observed.silent[1] = true; }
  CHECK(step() == Phase::kReleased);
  CHECK_THAT(record.desired.failure, Catch::StartsWith("node n2: "));
}

TEST_CASE_METHOD(LifecycleFixture, "A worker's new address brings a new epoch, for it alone") {
  start();
  workers[1].address = {std::byte{3}};
  step();
  CHECK(record.desired.membership.members[0].since == Epoch{1});
  CHECK(record.desired.membership.members[1].since == Epoch{2});
}

TEST_CASE_METHOD(LifecycleFixture, "Trouble never ends a running job's buffer") {
  start();
  record.nodes[0].failure = "the worker keeps dying";
  observed.silent[1] = true;
  CHECK(step() == Phase::kRunning);
}

TEST_CASE_METHOD(LifecycleFixture, "Epilogs that never come do not hold up the drain for good") {
  start();
  observed.job_ended = true;
  step();
  CHECK_FALSE(record.desired.job_over);
  observed.epilogs_overdue = true;
  step();
  CHECK(record.desired.job_over);
  workers[0].quiesced = true;
  observed.silent[1] = true;
  CHECK(step() == Phase::kDraining);
}

TEST_CASE_METHOD(LifecycleFixture, "Data is held until a drain has succeeded") {
  drain();
  SECTION("the drain fails") {
    workers[0] = {.address = workers[0].address, .drained_attempt = 1, .drain = {"disk full"}};
  }
  SECTION("the leader falls silent") { observed.silent[0] = true; }
  CHECK(step() == Phase::kHeld);
  observed.silent[0] = false;
  CHECK(step() == Phase::kHeld);
  retry(record, {});
  CHECK(step() == Phase::kDraining);
  workers[0].drained_attempt = 2;
  workers[0].drain = {};
  CHECK(step() == Phase::kReleased);
}

TEST_CASE_METHOD(LifecycleFixture, "Stage-in waits for an earlier job's drain, and fails with it") {
  Record earlier{.job = {.id = {41, 0}}, .desired = {.phase = Phase::kDraining}};
  observed.predecessors = {&earlier};
  workers = {
      {{.address = {std::byte{1}}, .serving = true}, {.address = {std::byte{2}}, .serving = true}}};
  CHECK(step() == Phase::kStarting);
  SECTION("it succeeds") {
    observed.predecessors.clear();
    CHECK(step() == Phase::kStagingIn);
  }
  SECTION("it fails") {
    earlier.desired.phase = Phase::kHeld;
    CHECK(step() == Phase::kReleased);
    CHECK_THAT(record.desired.failure, Catch::Contains("bbctl retry 41"));
  }
}

TEST_CASE("A drain concerns the same user's stage-in from the same place, above it or below") {
  Record writer{.desired = {.phase = Phase::kDraining}};
  writer.job.plan->stage_out.push_back({.destination = Location::parse("/p/out")});
  const auto concerns = [&](const char* source, uint32_t uid = 0) {
    Record reader{.job = {.owner = {uid, 0}}};
    reader.job.plan->stage_in.push_back({.source = Location::parse(source)});
    return has_input_for(writer, reader);
  };
  for (const char* source : {"/p/out", "/p/out/file", "/p", "/"}) CHECK(concerns(source));
  for (const char* source : {"/p/output", "/p/in"}) CHECK_FALSE(concerns(source));
  CHECK_FALSE(concerns("/p/out", 1));
}

TEST_CASE("A job's output is found as Slurm names it") {
  JobFacts job{.directory = "/w", .user = "ann", .name = "%x", .job_id = "42"};
  CHECK(output_path("", job, "n1") == "/w/slurm-42.out");
  CHECK(output_path("/log/%u-%x-%N.%4j.%99t", job, "n1") == "/log/ann-%x-n1.0042.0000000000");
  CHECK(output_path("%%j-%s-%q-%", job, "n1") == "/w/%j-batch-%q-%");
  CHECK(output_path("a\\%j", job, "n1") == "/w/a%j");
  job = {.directory = "/w", .is_array = true, .array_job_id = "40", .array_task_id = "2"};
  CHECK(output_path("", job, "n1") == "/w/slurm-40_2.out");
}

}  // namespace
}  // namespace cistern::coordinator

// How the coordinator saves its records.
#include "bbd/coordinator/state/buffer_updater.hpp"

#include "bbd/coordinator/lifecycle/lifecycle.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::coordinator::updating {
namespace {

using fakes::must;

class UnreachableScheduler final : public Scheduler {
  Result<std::optional<Job>> describe(BufferId /*id*/, const std::string& /*options*/) override {
    return fail(ENOTCONN);
  }
  Result<JobState> job_state(uint32_t /*job*/) override { return fail(ENOTCONN); }
  Status end_stage_out(uint32_t /*job*/) override { return fail(ENOTCONN); }
  Result<std::set<std::string>> down_nodes() override { return fail(ENOTCONN); }
};

TEST_CASE("A late update of an old job does not overwrite the record of a new job with its id") {
  const fakes::Scratch directory;
  const Config config{.state_directory = directory / ""};
  fakes::FakeClock clock;
  UnreachableScheduler scheduler;
  BufferTable buffers(config, "");
  Traces traces(directory / "traces");
  NodeRegistry nodes(clock);
  JobMonitor jobs(clock, clock, scheduler, config);
  FailureDetector failures(clock, clock, scheduler, buffers);
  BufferUpdater updater(clock, config, buffers, traces, nodes, jobs, failures);
  must(updater.load());

  const auto submit = [&](int64_t time) {
    const Job job{.id = {7, 0}, .submitted = time, .nodes = {{"n1", {}}}, .plan = Plan{}};
    return must(updater.create(new_record(job, {})));
  };
  const BufferPtr old = submit(1);
  submit(2);
  Record late = old->record;
  late.hook_failed = true;
  must(updater.update(*old, late));

  const std::vector<Record> stored = must(buffers.load_records());
  REQUIRE(stored.size() == 1);
  CHECK(stored.front().job.submitted == 2);
}

}  // namespace
}  // namespace cistern::coordinator::updating

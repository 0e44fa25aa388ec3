#include "bbd/coordinator/services/reports.hpp"

#include <algorithm>

namespace cistern::coordinator {
namespace {

std::string array_task_of(const Job& job) {
  if (!job.plan || !job.plan->facts.is_array) return {};
  return job.plan->facts.array_job_id + "_" + job.plan->facts.array_task_id;
}

Run run_of(const Record& record) {
  const Job& job = record.job;
  Run run{.id = job.id,
          .uid = job.owner.uid,
          .array_task = array_task_of(job),
          .phase = record.desired.phase,
          .failure = record.desired.failure,
          .timestamps = record.timestamps};
  for (const NodeShare& share : job.nodes) {
    const size_t node = run.nodes.size();
    const size_t gpus = std::ranges::count(share.gpus, kAllGpus) > 0 ? 0 : share.gpus.size();
    run.nodes.push_back({share.name, static_cast<uint32_t>(gpus), host_of(record, node) != node});
  }
  if (!job.plan) return run;
  run.name = job.plan->facts.name;
  run.is_cache = job.plan->cache() != nullptr;
  if (!job.plan->is_bare)
    run.bytes_per_node = job.plan->bytes_per_node(static_cast<uint32_t>(job.nodes.size()));
  return run;
}

}  // namespace

void Reports::add_handlers(Service& service) {
  service.add(this, &Reports::describe_run);
  service.add(this, &Reports::get_traces);
}

void Reports::save_trace(const ReportNode& request) {
  if (!request.trace) return;
  const Status kept = traces_.keep(request.id, request.node, *request.trace);
  if (!kept) trace_lost_.warn(kept.error().within("a job's report has a gap").message);
}

void Reports::expire(const Record& record) {
  const BufferId id = record.job.id;
  if (record.desired.phase != Phase::kReleased || !traces_.has(id)) return;
  const Duration age(clock_.wall_ns() - record.changed_ns);
  if (age <= config_.reports.keep && traces_.bytes() <= config_.reports.capacity_bytes) return;
  if (const Status forgotten = traces_.forget(id); !forgotten)
    trace_lost_.warn(forgotten.error().message);
}

Result<Run> Reports::describe_run(const DescribeRun& request, Caller& caller) {
  TRY_LET(job, request.task ? find_task(request.job, *request.task, caller) : Result(request.job));
  TRY_LET(runs, buffers_.runs_of(job, caller));
  std::vector<uint32_t> restarts;
  const Record* wanted = nullptr;
  for (const BufferPtr& buffer : runs) {
    const uint32_t restart = restarts.emplace_back(buffer->record.job.id.restart);
    if (request.restart.value_or(restart) == restart) wanted = &buffer->record;
  }
  if (wanted == nullptr) {
    return fail(ENOENT, "job {} had no buffer at restart {}; its latest was at restart {}", job,
                request.restart.value_or(0), restarts.back());
  }
  if (wanted->timestamps.running_ns != 0 && !traces_.has(wanted->job.id)) {
    return fail(ENOENT, "job {} has no report: {}; see [reports] in bbd.toml", job,
                config_.reports.collect ? "it has expired" : "the site collects none");
  }
  Run run = run_of(*wanted);
  run.restarts = restarts;
  run.now_ns = clock_.wall_ns();
  return run;
}

Result<std::vector<PackedTrace>> Reports::get_traces(const GetTraces& request, Caller& caller) {
  TRY_LET(runs, buffers_.runs_of(request.id.job, caller));
  const auto is_wanted = [&](const BufferPtr& buffer) {
    return buffer->record.job.id == request.id;
  };
  if (std::ranges::none_of(runs, is_wanted))
    return fail(ENOENT, "job {} has no such run of yours", request.id.job);
  return traces_.of(request.id, request.node);
}

Result<uint32_t> Reports::find_task(uint32_t array, uint32_t task, const Caller& caller) const {
  const std::string name = fmt::format("{}_{}", array, task);
  for (const auto& [id, buffer] : buffers_.all()) {
    if (array_task_of(buffer->record.job) == name && buffers_.runs_of(id.job, caller))
      return id.job;
  }
  return fail(ENOENT, "job {} has no buffer of yours; a job gets its buffer when it starts", name);
}

}  // namespace cistern::coordinator

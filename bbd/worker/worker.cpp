#include "bbd/worker/worker.hpp"

#include "bbd/worker/fabric/fabric_transport.hpp"
#include "bbd/worker/staging/aliases.hpp"
#include "common/base/checksum.hpp"
#include "common/plan/job_environment.hpp"
#include "common/runtime/log.hpp"
#include "common/system/affinity.hpp"
#include "common/system/io_buffer.hpp"
#include "stage/posix/posix_tree.hpp"
#include "stage/s3/s3_tree.hpp"

namespace cistern::worker {
namespace {

constexpr unsigned kMinBackingThreads = 8;
constexpr Duration kProgressInterval = 1s;
constexpr Duration kRetryInterval = 500ms;
constexpr size_t kWritesOfLane = 8;
constexpr size_t kBuffersOfLane = kWritesOfLane + 4;
/// A worker that shares the job's cores has at most this many lanes.
constexpr uint32_t kMaxSharedLanes = 4;
/// The least memory= covers two lanes. Each further lane needs this much.
constexpr uint64_t kLaneMemoryBytes = 64 * kMiB;

/// Starts a lane for each CPU that the worker may use, as far as its memory allows.
ThreadPool& start_lanes(Loop& loop, const Assignment& assignment) {
  const Plan& plan = assignment.plan;
  uint64_t count = std::max<size_t>(allowed_cpus().size(), 1);
  if (plan.cores.value_or(0) == 0) count = std::min<uint64_t>(count, kMaxSharedLanes);
  if (plan.memory_bytes) {
    const uint64_t minimum = plan.min_memory_bytes(assignment.node_count);
    const uint64_t spare = std::max(*plan.memory_bytes, minimum) - minimum;
    count = std::min(count, 2 + (spare / 2 / kLaneMemoryBytes));
  }
  keep_io_buffers(8 + (kBuffersOfLane * count));
  return loop.add_lanes(static_cast<unsigned>(count));
}

std::unique_ptr<stage::ObjectStore> make_object_tree(Loop& loop, const Launch& launch) {
  const Assignment& assignment = launch.assignment;
  return stage::s3::make_tree(
      {loop, std::bind_front(&Loop::add_stalling_pool, &loop), launch.s3,
       assignment.plan.facts.directory,
       fmt::format("{}-{:08x}", to_string(assignment.id), crc32c(assignment.key))});
}

}  // namespace

Worker::Worker(Loop& loop, Launch launch)
    : loop_(loop),
      launch_(std::move(launch)),
      bbd_(loop, "bbd", launch_.node_socket),
      recorder_(loop, launch_.assignment, launch_.has_served, [this] { note_progress(); }),
      lanes_(start_lanes(loop, launch_.assignment)),
      backing_pool_(loop.add_stalling_pool(
          std::max(kMinBackingThreads, 4 * static_cast<unsigned>(lanes_.cores())))),
      backing_(stage::make_posix_tree(backing_pool_, std::bind_front(&Worker::warn_later, this))),
      objects_(make_object_tree(loop, launch_)),
      object_store_proxy_({*backing_, objects_.get()}),
      changed_(loop),
      report_lock_(loop, 1) {}

void Worker::start() {
  if (const Status opened = start_members(); opened) {
    detach(poll_desired_state());
  } else {
    failure_ = opened.error().message;
    log::warn("{}", failure_);
  }
  detach(send_reports());
}

Status Worker::start_members() {
  std::vector<std::unique_ptr<store::Disk>> disks;
  disks.reserve(launch_.device_count);
  const size_t depth =
      divide_up(kWritesOfLane * lanes_.cores(), std::max(launch_.device_count, 1U));
  for (int index = 0; std::cmp_less(index, launch_.device_count); ++index)
    disks.push_back(store::make_posix_disk(Fd(kFirstDeviceFd + index), depth));
  TRY_LET(disk, store::join_disks(std::move(disks)));
  disk_ = std::move(disk);
  TRY_LET(boot, read_file("/proc/sys/kernel/random/boot_id", kKiB));
  members_ = std::make_unique<HostedMembers>(
      MemberSetup{*this,
                  {loop_, lanes_, *disk_},
                  {*backing_, objects_.get()},
                  launch_.assignment,
                  mount_point(launch_.root),
                  launch_.has_served ? store::RecoveryMode::kRestart : store::RecoveryMode::kFresh,
                  fingerprint(boot),
                  launch_.fabric.bytes_per_second,
                  launch_.scrub});
  Engine* engine = members_->own().engine();
  if (engine == nullptr) return kDone;
  volumes_ = std::make_unique<Volumes>(
      Volumes::Setup{loop_, lanes_, *this, launch_, bbd_, *engine, recorder_.meter()});
  return volumes_->open();
}

Result<std::unique_ptr<fabric::Transport>> Worker::open_transport() {
  return fabric::open_transport(loop_, launch_.fabric, launch_.source_address, &fabric_);
}

Status Worker::open_to_job(Engine& engine) {
  if (!launch_.assignment.plan.is_persistent()) {
    TRY_LET(server, FileServer::start(loop_, engine.buffer(), launch_.source_address,
                                      launch_.assignment.key));
    file_server_ = std::move(server);
  }
  if (!launch_.mounted) return kDone;
  TRY_LET(mount, fuse::serve_mount(loop_, lanes_, Fd(kMountFd), engine.mount(),
                                   engine.staging().change_notifier(), recorder_.meter()));
  mount_ = std::move(mount);
  engine.serve(applications_, recorder_.meter());
  recorder_.serve(applications_);
  object_store_proxy_.serve(applications_);
  server_ = std::make_unique<Server>(loop_, loop_, Fd(kSocketFd), applications_);
  return kDone;
}

Task<> Worker::close_to_job() {
  Outcome outcome;
  if (mount_) outcome.warnings = co_await mount_->close();
  co_await warn_owner(outcome);
  co_await volumes_->close();
}

Task<Outcome> Worker::stage_volumes_out(Location redirect) {
  co_return co_await volumes_->stage_out(redirect);
}

Async<StagingGrant> Worker::request_staging_grant(bool wants_bytes) {
  const RequestStagingGrant request{launch_.assignment.id, wants_bytes};
  for (;;) {
    const auto grant = co_await bbd_.call(request);
    if (grant.code() != EAGAIN) co_return grant;
  }
}

Task<> Worker::poll_desired_state() {
  AwaitDesiredState request{launch_.assignment.id, launch_.assignment.node};
  // The aliases are reported before the member serves. Otherwise the coordinator might start this
  // job ahead of another job's drain to the same place.
  if (!launch_.has_served) co_await resolve_aliases();
  for (;;) {
    const auto desired = co_await bbd_.call(request);
    if (desired) {
      request.seen_revision = desired->revision;
      // Resolve the paths again at the job's end, since the job may have made symbolic links.
      if (!std::exchange(request.seen_job_over, desired->job_over) && desired->job_over)
        detach(resolve_aliases());
      recorder_.converge_to(*desired);
      members_->converge_to(*desired);
      if (volumes_) volumes_->converge_to(*desired);
    } else {
      co_await sleep_for(loop_, kRetryInterval);
      note_milestone();  // If bbd has restarted, it needs a new report.
    }
  }
}

Task<> Worker::resolve_aliases() {
  if (launch_.assignment.node != kLeader) co_return;
  aliases_ = co_await backing_pool_.run([this] { return find_aliases(launch_.assignment.plan); });
  if (!aliases_.empty()) note_milestone();
}

Task<> Worker::send_reports() {
  for (bool failed = false;;) {
    while (!milestone_ && !progress_) co_await changed_.wait();
    co_await changed_.wait_for(kProgressInterval, [this] { return milestone_; });
    const bool urgent = milestone_ || failed;
    milestone_ = progress_ = false;
    const Status reported = co_await send_report(urgent);
    failed = !reported;
    if (failed) note_progress();
  }
}

Async<> Worker::send_report(bool urgent) {
  const Semaphore::Permit permit = co_await report_lock_.acquire();
  ReportWorker request = failure_.empty()
                             ? members_->report()
                             : ReportWorker{launch_.assignment.id, {.failure = failure_}};
  if (volumes_) volumes_->describe(request.report);
  request.report.usage.lanes = lanes_.cores();
  request.report.usage.loop_ns = static_cast<uint64_t>(loop_.busy_time().count());
  request.report.aliases = aliases_;
  request.report.fabric = fabric_;
  request.report.warnings = for_owner_.warnings;
  if (file_server_) request.report.files_address = file_server_->address();
  const Engine* leader = members_ ? members_->leader() : nullptr;
  const report::SaveLog none;
  request.trace = recorder_.pack(request, leader != nullptr ? leader->saves() : none, urgent);
  co_return co_await bbd_.call(request);
}

Task<> Worker::warn_owner(const Outcome& outcome) {
  for_owner_.add(outcome);
  if (!outcome.warnings.empty()) note_milestone();
  co_return;
}

void Worker::warn_later(const std::string& warning) {
  loop_.post([this, warning] {
    for_owner_.add({.warnings = {warning}});
    note_milestone();
  });
}

void Worker::note_milestone() {
  milestone_ = true;
  changed_.notify_all();
}

void Worker::note_progress() {
  if (!std::exchange(progress_, true)) changed_.notify_all();
}

}  // namespace cistern::worker

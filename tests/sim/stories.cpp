#include "tests/sim/stories.hpp"

#include "common/runtime/log.hpp"
#include "tests/sim/checks.hpp"

namespace cistern::sim {
namespace {

using fakes::must;

/// Where a job's files come from, and how they reach the directory `out`.
enum class Flow : uint8_t { kStageOut, kLazyInput, kCache };

std::string directives(Protection protection, uint32_t losses, Flow flow = Flow::kStageOut) {
  constexpr std::array kFlows{"\n#BB stage_out source=$BB_JOB destination=out",
                              "\n#BB stage_in source=in destination=$BB_JOB mode=lazy"
                              "\n#BB stage_out source=$BB_JOB destination=out",
                              " type=cache pfs=out"};
  return fmt::format(
      "#BB buffer capacity_per_node={} protection={} losses={}{}\n"
      "#BB checkpoint destination=saved keep=2",
      flow == Flow::kCache ? "2MiB" : "64MiB", to_string(protection), losses, kFlows.at(raw(flow)));
}

void start(Cluster& cluster) {
  cluster.await("the job starts", [&] {
    return cluster.record.desired.phase == Phase::kRunning && cluster.is_whole();
  });
}

void settle(Cluster& cluster) {
  do {
    cluster.await("the buffer is whole again", [&] { return cluster.is_whole(); });
    cluster.clock.pass(2min);
  } while (!cluster.is_whole());
}

/// A file that was never synced may be lost, and then the buffer is held.
void await_drain(Cluster& cluster) {
  cluster.await("the drain ends", [&] {
    return cluster.record.desired.phase >= Phase::kHeld && !cluster.record.awaits_node;
  });
  log::info("the drain has ended: {}", cluster.record.desired.failure);
}

void drain(Cluster& cluster) {
  cluster.end_job();
  await_drain(cluster);
}

/// Loses, wipes or isolates some nodes, but no more at once than the job has asked to survive.
void lose_nodes(Cluster& cluster, uint32_t losses) {
  if (!cluster.is_protected()) return;
  for (uint32_t count = 1 + cluster.below(losses);
       count > 0 && cluster.healthy_nodes() > losses + 1; --count) {
    const std::vector<Process*> survivors = cluster.survivors();
    constexpr std::array kWays{&Cluster::lose, &Cluster::wipe, &Cluster::isolate};
    (cluster.*
     kWays.at(cluster.below(kWays.size())))(survivors[cluster.below(survivors.size())]->node);
  }
}

void disrupt_storage(Cluster& cluster, Duration duration) {
  const bool stalls = cluster.below(2) == 0;
  log::info("backing storage {} for {} s", stalls ? "stalls" : "is full", duration / 1s);
  (stalls ? cluster.server.stalled_until : cluster.server.full_until) =
      cluster.clock.now() + duration;
}

/// Drains, in half of the runs with backing storage stalled or full for a time. A drain that
/// reports success must have succeeded even so. One that fails is tried again when the fault is
/// over, as the job's owner would.
void drain_through_faults(Cluster& cluster) {
  const bool disrupted = cluster.below(2) == 0;
  cluster.on_step = [&cluster, pending = disrupted](Process&) mutable {
    if (!pending || cluster.below(40) != 0) return;
    pending = false;
    disrupt_storage(cluster, 1ms * cluster.below(cluster.below(2) == 0 ? 20 : 70'000));
  };
  drain(cluster);
  cluster.on_step = [](Process&) {};
  cluster.server.stalled_until = cluster.server.full_until = {};
  if (!disrupted || cluster.record.desired.phase != Phase::kHeld) return;
  cluster.retry();
  await_drain(cluster);
}

/// Just after a process has replaced synced bytes, its node or another loses power or is lost.
void inject_crash_soon(Cluster& cluster, uint32_t node, uint32_t losses) {
  cluster.clock.after(
      1us * cluster.below(cluster.below(2) == 0 ? 5000 : 1'500'000), [&cluster, node, losses] {
        const bool is_protected = cluster.record.job.plan->protection != Protection::kNone;
        const uint32_t victim = cluster.below(3) == 0 ? cluster.below(cluster.nodes.size()) : node;
        if (is_protected && cluster.below(3) == 0) {
          lose_nodes(cluster, losses);
        } else if (!cluster.is_gone(victim)) {
          cluster.cut_power(victim);
        }
      });
}

void inject_fault(Cluster& cluster, uint32_t losses) {
  const std::vector<Process*> survivors = cluster.survivors();
  if (survivors.empty()) return;
  const uint32_t victim = survivors[cluster.below(survivors.size())]->node;
  Cluster::Node& node = cluster.nodes[victim];
  const Duration duration = 1s * cluster.below(70);
  switch (cluster.below(12)) {
    case 0:
      cluster.kill_worker(victim);
      break;
    case 1:
      cluster.cut_power(victim);
      break;
    case 2:
      for (const Process* process : survivors) cluster.cut_power(process->node);
      break;
    case 3:
      node.mute_until = cluster.clock.now() + duration;
      break;
    case 4:
      node.mute_until = node.deaf_until = cluster.clock.now() + duration;
      break;
    case 5:
      node.disk.write_error = cluster.below(2) == 0 ? ENOSPC : EIO;
      cluster.clock.after(duration, [&node] { node.disk.write_error = 0; });
      break;
    case 6:
      node.disk.sync_error = EIO;  // No later sync is believed, until the node has rebooted.
      cluster.clock.after(duration / 2, [&cluster, victim] {
        cluster.nodes[victim].disk.sync_error = 0;
        cluster.cut_power(victim);
      });
      break;
    case 7:
      disrupt_storage(cluster, duration);
      break;
    case 8:
      cluster.rot(victim);
      break;
    case 9:
      if (cluster.is_protected() && cluster.healthy_nodes() > losses + 1)
        cluster.fail_device(victim, duration);
      break;
    default:
      if (cluster.record.job.plan->protection != Protection::kNone) lose_nodes(cluster, losses);
  }
}

/// Most faults wait for an I/O step, or for synced bytes to be replaced, since most of the time
/// nothing is going on.
void run_faults(Cluster& cluster, Workload& workload, uint32_t losses) {
  enum class Cue : uint8_t { kNone, kStep, kChange };
  constexpr std::array kCues{Cue::kNone, Cue::kNone, Cue::kStep, Cue::kStep, Cue::kChange};
  Cue cue = Cue::kNone;
  cluster.on_step = [&](Process&) {
    if (cue != Cue::kStep || cluster.below(10) != 0) return;
    cue = Cue::kNone;
    cluster.clock.post([&cluster, losses] { inject_fault(cluster, losses); });
  };
  workload.on_unsynced_change = [&](Process& process) {
    if (cue != Cue::kChange) return;
    cue = Cue::kNone;
    inject_crash_soon(cluster, process.node, losses);
  };
  for (int round = 0; round < 7; ++round) {
    cluster.network_faults =
        cluster.below(2) == 0
            ? Cluster::NetworkFaults{}
            : Cluster::NetworkFaults{cluster.below(5), cluster.below(100), cluster.below(5)};
    cue = kCues.at(cluster.below(kCues.size()));
    if (cue == Cue::kNone) inject_fault(cluster, losses);
    cluster.clock.pass(1ms * cluster.below(52'000));
  }
  cluster.on_step = [](Process&) {};
  workload.on_unsynced_change = [](Process&) {};
  cluster.network_faults = {};
  for (Cluster::Node& node : cluster.nodes) node.rots = false;
}

/// Flips a bit in each of one node's own segments. Call it only once all of them are protected.
void flip_bits(Cluster& cluster) {
  const std::vector<Process*> survivors = cluster.survivors();
  for (auto* segment :
       cluster.nodes[survivors[cluster.below(survivors.size())]->node].disk.segments()) {
    if (!segment->now.empty()) segment->now[cluster.below(segment->now.size())] ^= std::byte{1};
  }
}

/// Runs one operation on a node, and returns when the operation has ended or its process has died.
void attempt(Cluster& cluster, Workload& workload, uint32_t node,
             Async<> (Workload::*use)(Process&)) {
  cluster.await("the buffer is whole", [&] { return cluster.is_whole(); });
  Process& process = *cluster.survivors().at(node % cluster.survivors().size());
  struct Watcher {
    static Task<> watch(Async<> task, std::shared_ptr<bool> ended) {
      std::ignore = co_await task;
      *ended = true;
    }
  };
  const auto ended = std::make_shared<bool>();
  detach(Watcher::watch((workload.*use)(process), ended));
  cluster.await("a call returns", [&] { return *ended || !process.clock.alive; });
}

/// A job that writes some of the files in `out`, each under the same name as the other job does.
struct CompetingJob {
  CompetingJob(Site& site, uint32_t number)
      : cluster(*new Cluster(site, static_cast<uint32_t>(2 + (site.random() % 3)),
                             directives(Protection::kNone, 1,
                                        site.random() % 3 == 0 ? Flow::kCache : Flow::kStageOut))),
        first_file(100 * number) {}

  /// Writes the file with that name, and returns its contents.
  std::string write(uint32_t index) {
    const std::vector<Process*> processes = cluster.survivors();
    stage::FileSystem& buffer = processes[cluster.below(processes.size())]->engine->buffer();
    const std::string path = fmt::format("$BB_JOB/{}", index);
    std::string contents = contents_of(first_file + index);
    must(cluster.clock.finish(stage::remove_all(buffer, Location::parse(path))));
    must(cluster.clock.finish(stage::write_new(buffer, Location::parse(path), bytes_of(contents))));
    must(cluster.clock.finish(buffer.sync_directory(Location::parse("$BB_JOB"))));
    return contents;
  }

  /// Drains, or retries a failed drain. A worker may be killed meanwhile.
  void finish() {
    cluster.on_step = [this, pending = cluster.below(2) == 0](Process& process) mutable {
      if (!pending || cluster.below(20) != 0) return;
      pending = false;
      cluster.kill_worker(process.node);
    };
    cluster.record.desired.phase == Phase::kHeld ? cluster.retry() : cluster.end_job();
    await_drain(cluster);
    cluster.on_step = [](Process&) {};
    must(cluster.record.desired.failure.empty() ? Status(kDone)
                                                : Error{EIO, cluster.record.desired.failure});
  }

  Cluster& cluster;
  uint32_t first_file;
};

/// The first job's drain fails, and is tried again before or after the second job has drained.
void run_two_jobs(uint32_t seed) {
  constexpr uint32_t kFiles = 12;
  Site& site = *new Site(seed);
  site.server.directory.put("out/other", "");
  CompetingJob first(site, 1);
  CompetingJob second(site, 2);
  std::array jobs{&first, &second};
  // For each name, what was written to it, the newest last.
  std::map<std::string, std::vector<std::string>> written;
  for (CompetingJob* job : jobs) {
    start(job->cluster);
    if (job == jobs[0]) site.server.full_until = Instant::max();
    for (uint32_t index = 0; index < kFiles; ++index) {
      if (site.random() % 4 != 0) written[std::to_string(index)].push_back(job->write(index));
    }
    if (job != jobs[0]) continue;
    drain(job->cluster);
    site.server.full_until = {};
    site.clock.pass(1s);
  }
  const bool late = site.random() % 4 != 0;
  if (late) std::swap(jobs[0], jobs[1]);
  for (CompetingJob* job : jobs) job->finish();
  check_competing_drains(site.server.directory, written, late);
}

}  // namespace

// The tasks of dead processes still refer to the cluster and the workload, so the scenarios never
// destroy those.

void run_seed(uint32_t seed) {
  if (seed % 19 == 0) {
    run_two_jobs(seed);
    return;
  }
  constexpr std::array kProtections{Protection::kMirror, Protection::kMirror, Protection::kParity,
                                    Protection::kParity, Protection::kNone};
  const Protection protection = kProtections.at(seed % kProtections.size());
  const uint32_t losses = seed % 3 == 0 ? 2 : 1;
  constexpr std::array kFlows{Flow::kStageOut, Flow::kLazyInput, Flow::kStageOut, Flow::kCache,
                              Flow::kStageOut, Flow::kStageOut,  Flow::kStageOut};
  const Flow flow = kFlows.at(seed % kFlows.size());
  Site& site = *new Site(seed);
  site.server.cache_timeout = 1s * (site.random() % 120);
  Cluster& cluster =
      *new Cluster(site, losses + 2 + (seed % 2), directives(protection, losses, flow));
  cluster.network.has_guessable_key = seed % 11 == 0;
  if (seed % 4 == 1) cluster.scrub = {.bytes_per_second = kMiB, .interval_seconds = 90};
  Workload& workload = *new Workload(cluster);
  if (flow != Flow::kStageOut) workload.provide_input(flow == Flow::kCache ? "out" : "in", 16);
  start(cluster);
  // Like any other names, those of the input survive a crash only once their directory is synced.
  must(cluster.clock.finish(
      cluster.survivors().front()->engine->contents().sync(metadata::kFilesRoot)));
  cluster.on_open = [&](Process& process) {
    detach(workload.use_files(process));
    detach(workload.save_checkpoints(process));
  };
  for (Process* process : cluster.survivors()) cluster.on_open(*process);

  run_faults(cluster, workload, losses);
  workload.stop();
  cluster.await("every call returns", [&] { return workload.is_idle(); });
  settle(cluster);
  cluster.clock.pass(5s);  // Until files are resolved.
  if (cluster.has_rotted) {
    // A bit that flipped in bytes which have since been released corrupts the next append to their
    // block. That writer gets an error, and the segment takes no more.
    for (Process* process : cluster.survivors())
      std::ignore = cluster.clock.finish(workload.write_file(*process));
    settle(cluster);
    collect_write_errors(cluster, workload.expected);
  }

  for (Process* process : cluster.survivors())
    must(cluster.clock.finish(workload.write_file(*process)));
  // Without another save, the drain has to bring one that has been through the faults.
  if (cluster.below(2) == 0)
    must(cluster.clock.finish(workload.save(*cluster.survivors().front())));
  settle(cluster);
  if (protection != Protection::kNone) flip_bits(cluster);
  check_files(cluster, workload.expected);
  drain_through_faults(cluster);
  check_drain(cluster, workload.expected);
  if (flow == Flow::kCache) check_write_back(cluster);
  check_for_leaks(cluster);
}

bool crash_at(uint32_t step, bool for_good) {
  Cluster& cluster = *new Cluster(*new Site(1), 3, directives(Protection::kParity, 1));
  Workload& workload = *new Workload(cluster);
  start(cluster);
  uint32_t steps = 0;
  cluster.on_step = [&](Process& process) {
    if (++steps != step) return;
    cluster.random.seed(step);
    for_good ? cluster.lose(process.node) : cluster.cut_power(process.node);
  };
  for (const auto use : {&Workload::make_directory, &Workload::write_file, &Workload::change_file,
                         &Workload::move_file, &Workload::move_directory, &Workload::replace_file,
                         &Workload::save}) {
    for (const uint32_t node : {1U, 2U}) attempt(cluster, workload, node, use);
  }
  // Stripes are formed, and then dissolved.
  for (const auto use : {&Workload::write_large_file, &Workload::remove_file}) {
    for (const uint32_t node : {1U, 2U}) attempt(cluster, workload, node, use);
    cluster.clock.pass(5s);
  }
  drain(cluster);
  cluster.on_step = [](Process&) {};
  check_drain(cluster, workload.expected);
  // A buffer that has been released gets no new members.
  if (cluster.record.desired.phase == Phase::kHeld || cluster.is_whole()) {
    settle(cluster);
    check_files(cluster, workload.expected);
    check_for_leaks(cluster);
  }
  return steps >= step;
}

}  // namespace cistern::sim

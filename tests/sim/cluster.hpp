// One simulated job's buffer, and the faults that can be injected into it.
//
// Everything runs on one thread. The workers and the coordinator's decisions are the real code, and
// the clock, the disks and the network are those of tests/fakes. Cluster takes the place of Slurm,
// bbd and the coordinator's I/O: it starts workers, passes their reports to the coordinator's
// logic, and sends them the desired state. Every random choice comes from one seed, so a run can be
// replayed.
//
// To write a scenario, make a Site, a Cluster and a Workload (workload.hpp), inject faults, and end
// with the checks of checks.hpp. stories.cpp has examples. Never destroy those three objects, since
// the tasks of dead processes still point into them.
#pragma once

#include "bbd/coordinator/lifecycle/inbox.hpp"
#include "bbd/worker/failover.hpp"
#include "common/runtime/coalescer.hpp"
#include "tests/sim/storage.hpp"

namespace cistern::sim {

class Cluster;

/// What the jobs of one scenario share: randomness, time, backing storage and the staging limits.
struct Site {
  explicit Site(uint32_t seed) : random(seed) {
    if (seed % 5 == 0) limits.streams = 2;
  }

  std::mt19937 random;
  StagingLimits limits;
  fakes::FakeClock clock;
  Server server;
  uint32_t jobs_submitted = 0;
};

/// One worker process, from its start to its death. The Cluster makes a new one for each restart.
class Process final : public worker::MemberHost {
 public:
  Process(Cluster& cluster, uint32_t index);

  /// The engine of the node's own member. Null until the process serves the job.
  worker::Engine* engine = nullptr;
  /// Handles the requests that libckpt would send to this worker.
  Service applications;
  /// The clock for all of this process's tasks. Its `alive` says whether the process still runs.
  MortalClock clock;
  const uint32_t node;
  /// How many reports the process has sent, plus how many desired states it has been sent.
  uint64_t control_messages = 0;

  void start();
  void kill();
  void note_milestone() override;
  /// Delivers a desired state within 100 ms, unless that revision has been sent already.
  void send(const std::shared_ptr<const DesiredState>& desired);
  /// Returns the usage of all the members that this process runs, added up.
  [[nodiscard]] Usage usage() const;
  /// Returns the fabric traffic of all the members that this process runs, added up.
  [[nodiscard]] fakes::Traffic traffic() const;

 private:
  Result<std::unique_ptr<fabric::Transport>> open_transport() override;
  Status open_to_job(worker::Engine& opened) override;
  Task<> close_to_job() override { co_return; }
  Task<> warn_owner(const Outcome& /*drain*/) override { co_return; }
  void note_progress() override {}
  Async<> report_now() override { co_return kDone; }

  Cluster& cluster_;
  std::unique_ptr<store::Disk> disk_;
  ClientTree backing_;
  std::vector<fakes::FakeTransport*> transports_;
  std::unique_ptr<worker::HostedMembers> members_;
  uint64_t revision_sent_ = 0;
  uint64_t revision_ = 0;
};

/// The nodes of one job, and the coordinator's record of its buffer. Nodes are numbered from 0.
class Cluster {
 public:
  /// One machine. It outlasts its worker processes.
  struct Node {
    fakes::FakeDisk disk;
    /// What the node has cached of backing storage. The Server owns it.
    ClientCache* cache = nullptr;
    /// The node's worker. Null between a death and the restart.
    Process* process = nullptr;
    /// Identifies the node's current boot. It changes at each power cut.
    uint64_t boot = 0;
    /// True if the node is down for good, or cut off from the coordinator.
    bool lost = false;
    /// True if the node's bbd reports that its device is failing.
    bool failing = false;
    /// True from a call of rot() until the bit has been flipped.
    bool rots = false;
    /// Until this time the node cannot send: its provider answers EAGAIN.
    Instant mute_until{};
    /// Until this time all frames and fetches addressed to the node are lost.
    Instant deaf_until{};
  };

  /// How many of each thousand frames and fetches are lost, delivered twice (frames only), or
  /// delayed by up to 40 s.
  struct NetworkFaults {
    uint32_t lost = 0;
    uint32_t repeated = 0;
    uint32_t late = 0;
  };

  /// Submits a job whose script has these `#BB` lines. Its workers start within 2 s of simulated
  /// time, so await() the phase kRunning before using them.
  Cluster(Site& site, uint32_t node_count, const std::string& directives);

  /// Returns a random number from 0 to `limit` - 1.
  uint32_t below(size_t limit) { return static_cast<uint32_t>(random() % limit); }

  /// Kills the node's worker, and leaves its disk as it is. A new worker starts within 2 s, unless
  /// the node is lost.
  void kill_worker(uint32_t node);
  /// Like kill_worker(), but the disk may also lose whatever was not synced.
  void cut_power(uint32_t node);
  /// Like kill_worker(), but also erases the disk, so that the member must fail over.
  void wipe(uint32_t node);

  /// Takes the node and its disk away for good. The coordinator finds out within 45 s.
  void lose(uint32_t node);
  /// Cuts the node off from the coordinator, which drops it. The worker is not told, and runs on
  /// for 45 to 105 s. It is also off the fabric for up to the first 30 s.
  void isolate(uint32_t node);
  /// Flips a bit in the next bytes that the node appends to a protected segment, on their way to
  /// the disk.
  void rot(uint32_t node);
  /// Has the node report a failing device from now on, and fails every write to it for `duration`.
  void fail_device(uint32_t node, Duration duration);
  /// Tells the coordinator that the job has ended, which starts the drain.
  void end_job();
  /// Tries the drain of a held buffer again, as `bbctl retry` does.
  void retry();

  /// True if the node has been lost, isolated, wiped, or dropped for its failing device.
  [[nodiscard]] bool is_gone(uint32_t node) const {
    return nodes[node].lost || wiped_.contains(node);
  }
  /// Returns how many nodes are not gone and have no failing device.
  [[nodiscard]] uint32_t healthy_nodes() const;
  /// True if every member is being served, and all of its replica holders are failover candidates.
  [[nodiscard]] bool is_whole() const;
  /// True if is_whole(), and no protected byte waits to be replicated or rebuilt.
  [[nodiscard]] bool is_protected() const;
  /// Runs the clock until `condition` holds, testing it every 100 ms. Returns false after ten
  /// simulated minutes. Do not call it from a task.
  [[nodiscard]] bool comes_true(const std::function<bool()>& condition);
  /// Like comes_true(), but throws in place of returning false. `what` describes the condition.
  void await(const char* what, const std::function<bool()>& condition);
  /// Returns the running processes of the nodes that are not gone.
  [[nodiscard]] std::vector<Process*> survivors() const;

  std::mt19937& random;
  fakes::FakeClock& clock;
  Server& server;
  StagingLimits limits;
  /// Backing storage, and the job's working directory. Access through this bypasses all caches.
  fakes::Scratch& pfs = server.directory;
  fakes::FakeNetwork network{clock};
  NetworkFaults network_faults;
  /// The scrubber's settings for workers that start from now on. It is off by default.
  ScrubConfig scrub{.interval_seconds = 0};
  std::deque<Node> nodes;
  /// The coordinator's record of the buffer. `record.desired.phase` is the buffer's phase.
  coordinator::Record record;
  /// How many faults so far may have cost bytes that were not synced.
  uint64_t crashes = 0;
  /// True once rot() has flipped a bit on any node.
  bool has_rotted = false;
  /// How many times the coordinator's logic has gone through the whole record.
  uint64_t decisions = 0;
  /// Called for each process when it begins to serve the job.
  std::function<void(Process&)> on_open = [](Process&) {};
  /// Called before each I/O step of a process (see mortal.hpp). It may kill the process.
  std::function<void(Process&)> on_step = [](Process&) {};

 private:
  friend class Process;

  void boot_soon(uint32_t node);
  /// Passes a worker's report to the coordinator's logic, and answers with the desired state.
  void receive_report(Process& process, const ReportWorker& report);
  Task<> await_decision();
  Async<> empty_inbox();
  /// Advances the record, and sends the resulting desired state to all workers.
  void decide();
  /// Marks the node as lost, and has the coordinator see it as down within 45 s.
  void give_up_on(uint32_t node);
  /// Implements FakeNetwork::delays for the address `to`.
  std::vector<Duration> delays(uint32_t to);

  /// Every process so far. Dead ones are kept, since their suspended tasks still point into them.
  std::deque<Process> processes_;
  std::map<uint32_t, uint32_t> node_of_address_;
  std::set<uint32_t> wiped_;
  coordinator::Observations observed_;
  coordinator::Inbox inbox_;
  Coalescer<> recorder_;
  std::shared_ptr<const DesiredState> desired_ = std::make_shared<DesiredState>();
};

}  // namespace cistern::sim

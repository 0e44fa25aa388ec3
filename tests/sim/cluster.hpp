// A buffer in one process: the real workers and the coordinator's real decisions, over fakes.
#pragma once

#include "bbd/coordinator/lifecycle/inbox.hpp"
#include "bbd/worker/failover.hpp"
#include "common/runtime/coalescer.hpp"
#include "tests/sim/storage.hpp"

namespace cistern::sim {

class Cluster;

/// What the jobs of one run share.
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

/// One worker process.
class Process final : public worker::MemberHost {
 public:
  Process(Cluster& cluster, uint32_t index);

  /// Null unless it serves the job.
  worker::Engine* engine = nullptr;
  Service applications;
  Life life;
  const uint32_t node;
  /// Reports and orders.
  uint64_t control_messages = 0;

  void start();
  void kill();
  void note_milestone() override;
  /// They reach it after a moment, unless it has had them.
  void send(const std::shared_ptr<const DesiredState>& desired);
  /// Summed over its seats.
  [[nodiscard]] Usage usage() const;
  /// Sent and received.
  [[nodiscard]] fakes::Traffic traffic() const;

 private:
  Result<std::unique_ptr<fabric::Transport>> open_transport() override;
  Status open_to_job(worker::Engine& opened) override;
  Task<> close_to_job() override { co_return; }
  Task<> tell_owner(const Outcome& /*drain*/) override { co_return; }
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

class Cluster {
 public:
  struct Node {
    fakes::FakeDisk disk;
    ClientCache* cache = nullptr;
    Process* process = nullptr;
    uint64_t boot = 0;
    /// It is down for good, or cut off from the coordinator.
    bool lost = false;
    /// Its bbd has found fault with its device.
    bool failing = false;
    /// See rot.
    bool rots = false;
    /// Until then, its provider answers EAGAIN; or nothing reaches it.
    Instant mute_until{};
    Instant deaf_until{};
  };

  /// Of each thousand frames and fetches.
  struct Weather {
    uint32_t lost = 0;
    uint32_t repeated = 0;
    uint32_t late = 0;
  };

  Cluster(Site& site, uint32_t node_count, const std::string& directives);

  uint32_t below(size_t limit) { return static_cast<uint32_t>(random() % limit); }

  /// Each of these three starts a new process a moment later.
  void kill_worker(uint32_t node);
  void cut_power(uint32_t node);
  void wipe(uint32_t node);

  void lose(uint32_t node);
  /// The node is dropped without being told, and goes on.
  void isolate(uint32_t node);
  /// The next bytes that it appends to a protected segment reach its device with a bit flipped.
  void rot(uint32_t node);
  /// Its device fails a probe and, for a spell, every write.
  void fail_device(uint32_t node, Duration spell);
  void end_job();
  /// As `bbctl retry` does for a held buffer.
  void retry();

  [[nodiscard]] bool is_gone(uint32_t node) const {
    return nodes[node].lost || wiped_.contains(node);
  }
  /// Those that are left, and whose device has not failed.
  [[nodiscard]] uint32_t sound_nodes() const;
  /// Every member is served, and has all of its guards.
  [[nodiscard]] bool is_whole() const;
  /// And no protected byte waits to be copied or rebuilt.
  [[nodiscard]] bool is_protected() const;
  [[nodiscard]] bool comes_true(const std::function<bool()>& condition);
  /// Throws if it does not come true within ten minutes.
  void await(const char* what, const std::function<bool()>& condition);
  /// The processes of the nodes that are left.
  [[nodiscard]] std::vector<Process*> survivors() const;

  std::mt19937& random;
  fakes::FakeClock& clock;
  Server& server;
  StagingLimits limits;
  fakes::Scratch& pfs = server.directory;
  fakes::FakeNetwork network{clock};
  Weather weather;
  ScrubConfig scrub{.interval_seconds = 0};
  std::deque<Node> nodes;
  coordinator::Record record;
  /// How many faults so far may have cost bytes that were not synced.
  uint64_t crashes = 0;
  bool has_rotted = false;
  /// How often the coordinator has gone through the whole record.
  uint64_t decisions = 0;
  /// Is shown each process when it begins to serve the job, and before each of its steps.
  std::function<void(Process&)> on_open = [](Process&) {};
  std::function<void(Process&)> on_step = [](Process&) {};

 private:
  friend class Process;

  void boot_soon(uint32_t node);
  void hear(Process& process, const ReportWorker& report);
  Task<> await_decision();
  Async<> empty_inbox();
  void decide();
  void give_up_on(uint32_t node);
  std::vector<Duration> delays(uint32_t to);

  /// The dead too, whose tasks still point into them.
  std::deque<Process> processes_;
  std::map<uint32_t, uint32_t> node_of_address_;
  std::set<uint32_t> wiped_;
  coordinator::Observations observed_;
  coordinator::Inbox inbox_;
  Coalescer<> recorder_;
  std::shared_ptr<const DesiredState> desired_ = std::make_shared<DesiredState>();
};

}  // namespace cistern::sim

#include "tests/sim/cluster.hpp"

#include "bbd/coordinator/lifecycle/lifecycle.hpp"
#include "common/plan/parser.hpp"
#include "common/runtime/log.hpp"

namespace cistern::sim {

Process::Process(Cluster& cluster, uint32_t index)
    : clock(cluster.clock),
      node(index),
      cluster_(cluster),
      disk_(make_mortal_disk(clock, cluster.nodes[index].disk)),
      backing_(clock, cluster.server, *cluster.nodes[index].cache) {
  clock.before_step = [this] { cluster_.on_step(*this); };
  clock.latency = [this] { return 1us * cluster_.below(cluster_.below(50) == 0 ? 20'000 : 200); };
}

void Process::start() {
  const coordinator::Record& record = cluster_.record;
  const Assignment assignment{.id = record.job.id,
                              .plan = *record.job.plan,
                              .node = NodeId{node},
                              .node_count = static_cast<uint32_t>(record.nodes.size()),
                              .key = record.key,
                              .staging = cluster_.limits};
  const bool has_served = !record.desired.membership.members.empty();
  members_ = std::make_unique<worker::HostedMembers>(
      worker::MemberSetup{*this,
                          {clock, clock, *disk_},
                          {backing_},
                          assignment,
                          "/mount",
                          has_served ? store::RecoveryMode::kRestart : store::RecoveryMode::kFresh,
                          cluster_.nodes[node].boot,
                          std::nullopt,
                          cluster_.scrub});
  note_milestone();
}

void Process::kill() {
  clock.alive = false;
  for (fakes::FakeTransport* transport : transports_) transport->close();
  cluster_.clock.post([this] { backing_.drop_locks(); });  // One of its tasks may be running.
}

void Process::send(const std::shared_ptr<const DesiredState>& desired) {
  if (std::exchange(revision_sent_, desired->revision) == desired->revision) return;
  ++control_messages;
  clock.after(1ms * cluster_.below(100), [this, desired] {
    if (std::exchange(revision_, std::max(revision_, desired->revision)) < desired->revision)
      members_->converge_to(*desired);
  });
}

fakes::Traffic Process::traffic() const {
  fakes::Traffic all;
  for (const fakes::FakeTransport* transport : transports_) {
    all.messages += transport->traffic.messages;
    all.bytes_served += transport->traffic.bytes_served;
    all.peers.insert(transport->traffic.peers.begin(), transport->traffic.peers.end());
  }
  return all;
}

Usage Process::usage() const {
  const ReportWorker report = members_->report();
  return NodeStatus{
      .report = {.worker = report.report, .promoted_replicas = report.promoted_replicas}}
      .usage();
}

Result<std::unique_ptr<fabric::Transport>> Process::open_transport() {
  auto transport = std::make_unique<fakes::FakeTransport>(cluster_.network);
  if (!clock.alive) transport->close();
  cluster_.node_of_address_[transport->number()] = node;
  transports_.push_back(transport.get());
  return std::unique_ptr<fabric::Transport>(std::move(transport));
}

Status Process::open_to_job(worker::Engine& opened) {
  engine = &opened;
  opened.serve(applications);
  clock.post([this] { cluster_.on_open(*this); });
  return kDone;
}

void Process::note_milestone() {
  clock.after(1ms * cluster_.below(20),
              [this] { cluster_.receive_report(*this, members_->report()); });
}

Cluster::Cluster(Site& site, uint32_t node_count, const std::string& directives)
    : random(site.random),
      clock(site.clock),
      server(site.server),
      limits(site.limits),
      nodes(node_count),
      recorder_(clock, node_count, [this] { return empty_inbox(); }) {
  Job job{
      .id = {++site.jobs_submitted, 0},
      .plan = fakes::must(parse_script(directives, {.directory = pfs / ""})).plan.value_or(Plan{})};
  for (uint32_t node = 0; node < node_count; ++node)
    job.nodes.push_back({fmt::format("n{}", node), {}});
  record = coordinator::new_record(std::move(job), Bytes(32, std::byte{1}));
  observed_.silent = std::vector<bool>(node_count);
  network.delays = [this](uint32_t /*from*/, uint32_t to) { return delays(to); };
  network.refuses = [this](uint32_t from) {
    return nodes[node_of_address_[from]].mute_until > clock.now();
  };
  for (uint32_t node = 0; node < node_count; ++node) {
    nodes[node].cache = &server.caches.emplace_back();
    boot_soon(node);
  }
}

void Cluster::kill_worker(uint32_t node) {
  Process* process = std::exchange(nodes[node].process, nullptr);
  if (process == nullptr) return;
  log::info("the worker of n{} dies", node);
  ++crashes;
  process->kill();
  boot_soon(node);
}

void Cluster::cut_power(uint32_t node) {
  log::info("n{} loses power", node);
  kill_worker(node);
  ++crashes;
  nodes[node].disk.lose_power(random);
  nodes[node].cache->entries.clear();
  nodes[node].boot += nodes.size();
}

void Cluster::lose(uint32_t node) {
  give_up_on(node);
  kill_worker(node);
  nodes[node].disk.files.clear();
}

void Cluster::wipe(uint32_t node) {
  log::info("the device of n{} is wiped", node);
  kill_worker(node);
  nodes[node].disk.files.clear();
  std::ignore = nodes[node].disk.sync();
  wiped_.insert(node);
}

void Cluster::isolate(uint32_t node) {
  give_up_on(node);
  nodes[node].mute_until = nodes[node].deaf_until = clock.now() + 1s * below(30);
  // The worker runs on beside its promoted replica, until it learns that it has been dropped.
  clock.after(45s + 1s * below(60), [this, node] { kill_worker(node); });
}

void Cluster::give_up_on(uint32_t node) {
  log::info("n{} is lost", node);
  ++crashes;
  nodes[node].lost = true;
  clock.after(1s * below(45), [this, node] {
    observed_.down.insert(node);
    observed_.unresponsive.insert(node);
    decide();
  });
}

void Cluster::rot(uint32_t node) {
  nodes[node].disk.on_growth = [this, node](const std::string& name, ByteSpan added) {
    constexpr std::string_view kPrefix = "segment-";
    if (!name.starts_with(kPrefix) || !nodes[node].rots) return;
    const SegmentId segment{std::stoull(name.substr(kPrefix.size()), nullptr, 16)};
    worker::Engine* engine = nodes[node].process->engine;
    // Only an append to an open segment counts. A repair can make a file longer too, but its
    // bytes have a good replica.
    if (!cistern::is_protected(segment) || engine == nullptr ||
        !engine->data().store().is_open(segment))
      return;
    log::info("a bit flips on its way to {} on n{}", name, node);
    ++crashes;
    added[below(added.size())] ^= std::byte{1};
    nodes[node].rots = false;
    has_rotted = true;
  };
  nodes[node].rots = true;
}

void Cluster::fail_device(uint32_t node, Duration duration) {
  log::info("the device of n{} fails for {} s", node, duration / 1s);
  nodes[node].failing = true;
  nodes[node].disk.write_error = EIO;
  clock.after(duration, [this, node] { nodes[node].disk.write_error = 0; });
  for (Duration delay = 0s; delay <= duration + 1s; delay += 1s) {
    clock.after(delay, [this] {
      for (Process* process : survivors()) process->note_milestone();
    });
  }
}

void Cluster::retry() {
  coordinator::retry(record, {});
  decide();
}

void Cluster::end_job() {
  observed_.job_ended = observed_.epilogs_overdue = true;
  decide();
}

uint32_t Cluster::healthy_nodes() const {
  uint32_t left = 0;
  for (uint32_t node = 0; node < nodes.size(); ++node)
    left += is_gone(node) || nodes[node].failing ? 0U : 1U;
  return left;
}

bool Cluster::is_whole() const {
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  for (uint32_t index = 0; index < members.size(); ++index) {
    const auto host = static_cast<uint32_t>(coordinator::host_of(record, index));
    const Process* process = nodes[host].process;
    const WorkerReport& worker = coordinator::member_report(record, index);
    if (is_gone(host) || process == nullptr || process->engine == nullptr || !worker.serving ||
        worker.address != members[index].address ||
        record.failover_candidates[index] != members[index].replica_set) {
      return false;
    }
  }
  return !members.empty();
}

bool Cluster::is_protected() const {
  return is_whole() && std::ranges::all_of(survivors(), [this](const Process* process) {
           return process->engine->rpc().epoch() == record.desired.membership.epoch &&
                  process->usage().exposed_bytes == 0;
         });
}

bool Cluster::comes_true(const std::function<bool()>& condition) {
  for (const Instant deadline = clock.now() + 10min; !condition(); clock.pass(100ms)) {
    if (clock.now() > deadline) return false;
  }
  return true;
}

void Cluster::await(const char* what, const std::function<bool()>& condition) {
  if (!comes_true(condition))
    throw std::runtime_error(fmt::format("it never happens that {}", what));
}

std::vector<Process*> Cluster::survivors() const {
  std::vector<Process*> found;
  for (uint32_t node = 0; node < nodes.size(); ++node) {
    if (!is_gone(node) && nodes[node].process != nullptr) found.push_back(nodes[node].process);
  }
  return found;
}

void Cluster::boot_soon(uint32_t node) {
  clock.after(1ms * (1 + below(2000)), [this, node] {
    if (nodes[node].lost) return;
    nodes[node].process = &processes_.emplace_back(*this, node);
    nodes[node].process->start();
  });
}

void Cluster::receive_report(Process& process, const ReportWorker& report) {
  if (nodes[process.node].lost) return;
  ++process.control_messages;
  const bool waits = inbox_.add(record, NodeId{process.node},
                                {.worker = report.report,
                                 .promoted_replicas = report.promoted_replicas,
                                 .device_failing = nodes[process.node].failing});
  // A worker that could not start, as on a full disk, is restarted.
  const auto failed = [](const WorkerReport& worker) {
    return !worker.failure.empty() && !worker.device_lost;
  };
  if (failed(report.report) || std::ranges::any_of(report.promoted_replicas, failed)) {
    kill_worker(process.node);
    return;
  }
  if (!is_gone(process.node)) process.send(desired_);
  if (waits) detach(await_decision());
}

Task<> Cluster::await_decision() { std::ignore = co_await recorder_.run(); }

Async<> Cluster::empty_inbox() {
  decide();
  co_return kDone;
}

void Cluster::decide() {
  ++decisions;
  inbox_.flush_into(record);
  observed_.node_missing = !is_whole();
  advance(record, observed_);
  for (uint32_t node = 0; node < nodes.size(); ++node) {
    if (is_gone(node) || coordinator::host_of(record, node) == node) continue;
    log::info("n{} is dropped for its failing device", node);
    nodes[node].lost = true;
    clock.after(1ms * below(2000), [this, node] { kill_worker(node); });
    ++crashes;
  }
  if (record.desired.revision != desired_->revision)
    desired_ = std::make_shared<DesiredState>(record.desired);
  for (Process* process : survivors()) process->send(desired_);
}

std::vector<Duration> Cluster::delays(uint32_t to) {
  const Node& receiver = nodes[node_of_address_[to]];
  if (receiver.deaf_until > clock.now() || below(1000) < network_faults.lost) return {};
  std::vector<Duration> delays(below(1000) < network_faults.repeated ? 2 : 1);
  for (Duration& delay : delays)
    delay = below(1000) < network_faults.late ? 1ms * below(40'000) : 1us * below(500);
  return delays;
}

}  // namespace cistern::sim

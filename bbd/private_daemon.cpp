// The daemons behind `bbctl run`.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "bbd/coordinator/coordinator.hpp"
#include "bbd/daemon.hpp"
#include "bbd/node/node.hpp"
#include "bbd/role.hpp"
#include "common/base/text.hpp"
#include "common/control/munge_authenticator.hpp"
#include "common/encoding/record_file.hpp"
#include "common/site/private_site.hpp"
#include "common/slurm/job_step.hpp"
#include "common/system/affinity.hpp"

namespace cistern {
namespace {

class PrivateScheduler final : public coordinator::Scheduler {
 public:
  /// `slurm` is null outside an allocation.
  PrivateScheduler(std::string site, Job job, std::unique_ptr<Scheduler> slurm)
      : site_(std::move(site)), job_(std::move(job)), slurm_(std::move(slurm)) {}

  Result<std::optional<Job>> describe(BufferId /*id*/, const std::string& /*options*/) override {
    return std::optional(job_);
  }
  Result<coordinator::JobState> job_state(uint32_t /*job*/) override {
    return coordinator::JobState{
        .running = !has_ended(site_), .uid = job_.owner.uid, .failed = has_failed(site_)};
  }
  Status end_stage_out(uint32_t /*job*/) override { return kDone; }
  Result<std::set<std::string>> down_nodes() override {
    return slurm_ ? slurm_->down_nodes() : std::set<std::string>();
  }

 private:
  std::string site_;
  Job job_;
  std::unique_ptr<Scheduler> slurm_;
};

/// The job step in which the node services run.
struct Step {
  ProcessId srun;
  /// The step's standard input and output. Closing it stops the node services.
  Fd socket;
};

/// Returns once every node service serves.
Result<Step> start_members(const std::string& site, const PrivateJob& wanted, uint16_t port) {
  TRY_LET(ends, make_socket_pair());
  std::vector command = srun_on_each("cistern", wanted.node_list, wanted.job.nodes.size());
  command.insert(command.end(), {"--no-kill", "--wait=0", sibling_program("bbd"), "--private", site,
                                 "--member-of", std::to_string(port)});
  TRY_LET(pid, start_process(command, [&]() -> Status {
            for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) {
              if (::dup2(ends.second.get(), fd) < 0) return fail(errno);
            }
            return kDone;
          }));
  ends.second.close();
  for (size_t ready = 0; ready < wanted.job.nodes.size();) {
    char byte = 0;
    if (::read(ends.first.get(), &byte, 1) != 1) {
      return fail(EIO, "it needs to run on {}, inside an allocation that has those nodes",
                  printable(wanted.node_list));
    }
    ready += byte == '\n' ? 1 : 0;
  }
  return Step{identify_process(pid), std::move(ends.first)};
}

Task<> stop_when_abandoned(Loop& loop, node::Node& node, bool drain) {
  co_await loop.wait(STDIN_FILENO, Ready::kToRead, Instant::max());
  if (drain) co_await node.drain();
  co_await node.suspend();
  loop.stop();
}

Task<> stop_when_settled(Loop& loop, const std::string& site, const Step& step, bool& drained) {
  co_await loop.wait(STDIN_FILENO, Ready::kToRead, Instant::max());
  std::ignore = mark_ended(site);
  const Client client(loop, "the coordinator", private_config(site).coordinator);
  const RefreshJob review{kPrivateJob.job};
  std::ignore = co_await client.call(review);
  const AwaitBuffers request{kPrivateJob.job};
  for (bool settled = false; !settled && is_running(step.srun);) {
    const auto buffers = co_await client.call(request);
    settled = !buffers || buffers->back().is_settled();
    drained = buffers ? buffers->back().phase == Phase::kReleased : buffers.code() == ENOENT;
  }
  loop.stop();
}

/// Slurm ends the step with the allocation, and bbctl should say so before it is killed too.
Task<> stop_without_members(Loop& loop, const Step& step) {
  co_await loop.wait(step.socket.get(), Ready::kToRead, Instant::max());
  loop.stop();
}

/// With no scheduler to assign GPUs, the command's GPUs are those that CUDA would show it.
std::vector<std::string> visible_gpus() {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return {kAllGpus};
  std::vector<std::string> gpus;
  for (const std::string_view gpu : split(list, ',')) {
    if (!parse_count(gpu) && !gpu.starts_with("GPU-") && !gpu.starts_with("MIG-")) break;
    gpus.emplace_back(gpu);
  }
  return gpus;
}

Status run_alone(const std::string& site, Job job) {
  const Config config = private_config(site);
  TRY_LET(topology, node::read_topology());
  job.nodes = {{kPrivateNode, node::cores_within(topology, allowed_cpus()), {}, visible_gpus()}};
  const auto loop = Loop::create();
  PrivateScheduler scheduler(site, std::move(job), nullptr);
  coordinator::Coordinator coordinator(*loop, loop->add_pool(1), scheduler, config);
  const Client client(*loop, "the coordinator", config.coordinator);
  node::Node node({*loop, loop->add_pool(1), client, config});

  Role coordinator_role;
  Role node_role;
  TRY(coordinator_role.lock(config, "private"));
  TRY(make_directories(config.pool(kDefaultPool).devices.front()));
  TRY(coordinator_role.serve(*loop, coordinator, config.coordinator, nullptr));
  TRY(node_role.serve(*loop, node, node_socket(config), nullptr));
  ::send(STDIN_FILENO, "\n", 1, MSG_NOSIGNAL);
  detach(stop_when_abandoned(*loop, node, true));
  loop->run();
  return node.holds_data() ? Status(kDone) : remove_all(site);
}

Status run_over_allocation(const std::string& site, PrivateJob wanted) {
  const Config config = private_config(site);
  const auto loop = Loop::create();
  auto slurm = coordinator::make_slurm_scheduler(config);
  for (const std::string& name : coordinator::expand_node_list(wanted.node_list))
    wanted.job.nodes.push_back({name, {}});
  PrivateScheduler scheduler(site, wanted.job, std::move(slurm));
  coordinator::Coordinator coordinator(*loop, loop->add_pool(1), scheduler, config);
  const MungeAuthenticator authenticator("", ::geteuid());

  Role role;
  TRY(role.lock(config, "private"));
  // Only the first daemon has a command, and later ones come for its data.
  if (::access(config.coordinator.c_str(), F_OK) == 0) TRY(mark_ended(site));
  TRY_LET(listener, listen_on("*:0"));
  TRY_LET(port, port_of(listener.get()));
  TRY_LET(step, start_members(site, wanted, port));
  TRY(role.serve(*loop, coordinator, config.coordinator, nullptr));
  role.serve_on(*loop, std::move(listener), &authenticator);
  ::send(STDIN_FILENO, "\n", 1, MSG_NOSIGNAL);
  bool drained = false;
  detach(stop_when_settled(*loop, site, step, drained));
  detach(stop_without_members(*loop, step));
  loop->run();
  ::shutdown(step.socket.get(), SHUT_WR);
  wait_for_exit(step.srun.pid);
  return drained ? remove_all(site) : Status(kDone);
}

}  // namespace

Status run_private(const std::string& site) {
  std::signal(SIGTERM, SIG_IGN);  // Slurm sends it to all of a job, and leaves some time to drain.
  TRY_LET(wanted, load_record<PrivateJob>(private_job_file(site), released::private_job));
  return wanted.node_list.empty() ? run_alone(site, wanted.job) : run_over_allocation(site, wanted);
}

Status run_private_member(const std::string& site, uint16_t port) {
  // The site's directory may be one that the nodes share, or one that this node does not have yet.
  const std::string name = environment_variable("SLURMD_NODENAME");
  const std::string own = join_path(site, "node-" + name);
  Config config = private_config(own);
  config.node_name = name;
  config.datasets.device = parent_of(site);
  config.run_directory = member_run_directory(site);
  config.coordinator = fmt::format("{}:{}", environment_variable("SLURM_LAUNCH_NODE_IPADDR"), port);
  TRY(make_directories(parent_of(site)));
  TRY(make_own_directory(site));
  TRY(make_own_directory(config.run_directory));
  TRY(make_directories(config.pool(kDefaultPool).devices.front()));

  const auto loop = Loop::create();
  const MungeAuthenticator authenticator("", ::geteuid());
  const Client coordinator(*loop, "the coordinator", config.coordinator, &authenticator);
  node::Node node({*loop, loop->add_pool(1), coordinator, config});
  Role role;
  TRY(role.lock(config, "node"));
  TRY(role.serve(*loop, node, node_socket(config), nullptr));
  if (::write(STDOUT_FILENO, "\n", 1) < 0) return fail_errno("cannot answer bbctl run");
  detach(stop_when_abandoned(*loop, node, false));
  loop->run();
  TRY(remove_all(node_socket(config)));
  ::rmdir(config.run_directory.c_str());
  if (node.holds_data()) return kDone;
  TRY(remove_all(own));
  ::rmdir(site.c_str());
  return kDone;
}

}  // namespace cistern

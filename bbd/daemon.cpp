#include "bbd/daemon.hpp"

#include <unistd.h>

#include <atomic>
#include <thread>

#include "bbd/coordinator/coordinator.hpp"
#include "bbd/coordinator/leadership.hpp"
#include "bbd/node/node.hpp"
#include "bbd/role.hpp"
#include "common/base/text.hpp"
#include "common/control/munge_authenticator.hpp"

namespace cistern {
namespace {

using coordinator::Leadership;

Status await_leadership(Leadership& leadership, Duration timeout) {
  for (bool first = true;; first = false) {
    TRY_LET(leads, leadership.try_to_lead(std::chrono::steady_clock::now(), timeout));
    if (leads) return kDone;
    if (first) log::info("standing by");
    std::this_thread::sleep_for(Leadership::kHeartbeat / 2);
  }
}

/// Runs on a thread of its own, since the records may take long to load. The service manager starts
/// a coordinator that has been replaced again, and it then stands by.
void keep_leadership(const std::stop_token& stop, const Leadership& leadership,
                     std::atomic<Instant>& renewed) {
  for (log::Recurring failed; !stop.stop_requested();
       std::this_thread::sleep_for(Leadership::kHeartbeat)) {
    const Instant began = std::chrono::steady_clock::now();
    const Status kept = leadership.renew();
    if (kept) renewed = began;
    if (!kept) failed.warn(kept.error().message);
    if (kept.code() == ESTALE) ::_exit(1);
  }
}

}  // namespace

Status run_node(const Config& config) {
  if (::geteuid() != 0)
    return fail(EPERM, "a node's bbd runs as root; without root, see bbctl run");
  if (config.own_pools().empty()) {
    return fail(EINVAL, "no device is named; add device = \"DIR\" under [node] in bbd.toml");
  }
  const auto loop = Loop::create();
  const MungeAuthenticator authenticator(config.munge_socket, config.slurm_user);
  Client coordinator(*loop, "the coordinator", config.coordinator, &authenticator);
  coordinator.add_standby(config.standby_coordinator);
  node::Node node({*loop, loop->add_pool(4), coordinator, config});
  Role role;
  TRY(role.lock(config, "node"));
  TRY(make_directories(config.run_directory));
  TRY(role.serve(*loop, node, node_socket(config), nullptr));
  detach(node.watch_devices());
  loop->run();
  return kDone;
}

Status run_coordinator(const Config& config) {
  const bool is_alone = config.standby_coordinator.empty();
  Role role;
  TRY(role.lock(config, "coordinator"));
  const auto slurm = coordinator::make_slurm_scheduler(config);
  Leadership leadership(config.records_directory(), short_host_name());
  TRY(await_leadership(leadership, is_alone ? Duration::zero() : Leadership::kTakeover));

  const auto loop = Loop::create();
  const MungeAuthenticator authenticator(config.munge_socket, config.slurm_user);
  coordinator::Coordinator coordinator(*loop, loop->add_pool(1), *slurm, config,
                                       leadership.scratch());
  std::atomic<Instant> renewed{};
  const std::jthread renewer(keep_leadership, std::cref(leadership), std::ref(renewed));
  if (!is_alone)
    role.answer_only_if([&] { return loop->now() < renewed.load() + Leadership::kLease; });
  const std::string address =
      is_alone ? config.coordinator : fmt::format("*:{}", split(config.coordinator, ':').back());
  TRY(role.serve(*loop, coordinator, address, &authenticator));
  loop->run();
  return kDone;
}

}  // namespace cistern

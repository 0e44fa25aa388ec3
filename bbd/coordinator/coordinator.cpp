#include "bbd/coordinator/coordinator.hpp"

#include "common/base/text.hpp"

namespace cistern::coordinator {

Coordinator::Coordinator(Clock& clock, ThreadPool& pool, Scheduler& scheduler, const Config& config,
                         const std::string& scratch)
    : buffers_(config, scratch),
      traces_(join_path(config.records_directory(), "reports")),
      node_registry_(clock),
      job_monitor_(clock, pool, scheduler, config),
      failure_detector_(clock, pool, scheduler, buffers_),
      updater_(clock, config, buffers_, traces_, node_registry_, job_monitor_, failure_detector_),
      notices_(clock, pool, scheduler, config, buffers_, node_registry_, failure_detector_,
               updater_),
      reports_(clock, config, buffers_, traces_),
      ordering_(clock, pool, scheduler, buffers_, job_monitor_, failure_detector_),
      persistent_(clock, pool, scheduler, config, buffers_, node_registry_, updater_),
      admission_(clock, pool, scheduler, buffers_, updater_, ordering_, persistent_),
      failed_devices_(clock, pool, scheduler, config, node_registry_, job_monitor_, scratch),
      node_handlers_(clock, config, buffers_, node_registry_, job_monitor_, failure_detector_,
                     updater_, reports_, ordering_, admission_, failed_devices_),
      slurm_hooks_(clock, pool, scheduler, config, buffers_, node_registry_, job_monitor_, updater_,
                   persistent_, admission_),
      user_commands_(clock, config, buffers_, node_registry_, job_monitor_, failure_detector_,
                     updater_),
      reconciler_(clock, buffers_, traces_, job_monitor_, failure_detector_, updater_, notices_,
                  reports_, admission_, failed_devices_, slurm_hooks_) {}

Status Coordinator::start(Service& service) {
  updater_.set_observer([this](Buffer& buffer) { notices_.deliver_pending(buffer); });
  TRY(updater_.load());
  TRY(failed_devices_.load());
  notices_.add_handlers(service);
  reports_.add_handlers(service);
  persistent_.add_handlers(service);
  failed_devices_.add_handlers(service);
  node_handlers_.add_handlers(service);
  slurm_hooks_.add_handlers(service);
  user_commands_.add_handlers(service);
  detach(reconciler_.run());
  return kDone;
}

}  // namespace cistern::coordinator

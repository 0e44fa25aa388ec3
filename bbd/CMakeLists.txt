add_subdirectory(worker)

# All of the coordinator and the node service that needs neither Slurm nor root.
add_library(cistern_control STATIC
  coordinator/coordinator.cpp coordinator/leadership.cpp coordinator/reconciler.cpp
  coordinator/handlers/node_handlers.cpp coordinator/handlers/slurm_hooks.cpp coordinator/handlers/user_commands.cpp
  coordinator/services/admission.cpp coordinator/services/failed_devices.cpp coordinator/services/job_ordering.cpp
  coordinator/services/notice_delivery.cpp coordinator/services/persistent_registry.cpp coordinator/services/reports.cpp
  coordinator/services/staging_grants.cpp
  coordinator/state/buffer_table.cpp coordinator/state/buffer_updater.cpp coordinator/state/failure_detector.cpp
  coordinator/state/job_monitor.cpp coordinator/state/node_registry.cpp coordinator/state/traces.cpp
  coordinator/slurm/output_path.cpp coordinator/slurm/slurm_lists.cpp coordinator/slurm/withdrawals.cpp
  coordinator/lifecycle/attachments.cpp coordinator/lifecycle/failover.cpp coordinator/lifecycle/inbox.cpp
  coordinator/lifecycle/leftovers.cpp coordinator/lifecycle/lifecycle.cpp coordinator/lifecycle/membership.cpp
  coordinator/lifecycle/notices.cpp coordinator/lifecycle/predecessors.cpp coordinator/lifecycle/record.cpp
  node/cgroup.cpp node/cores.cpp node/device_health.cpp node/pool_space.cpp)
target_link_libraries(cistern_control PUBLIC cistern_runtime PkgConfig::SODIUM PRIVATE PkgConfig::HWLOC)

# bbd runs as root, and does not link libfabric.
add_executable(bbd
  coordinator/slurm/slurm_scheduler.cpp
  node/output_appender.cpp node/mount.cpp node/node.cpp node/job_directories.cpp node/reservation.cpp node/scope.cpp
  daemon.cpp main.cpp private_daemon.cpp role.cpp)
target_link_libraries(bbd PRIVATE cistern_control CLI11::CLI11 PkgConfig::ACL PkgConfig::FUSE Slurm::slurm)

compile_by_directory(cistern_control)
compile_by_directory(bbd)

install(TARGETS bbd)

add_subdirectory(worker)

# All of the coordinator and the node service that needs neither Slurm nor root.
add_library(cistern_control STATIC
  coordinator/coordinator.cpp coordinator/courier.cpp coordinator/enquiries.cpp coordinator/lifecycle/inbox.cpp
  coordinator/failed_devices.cpp coordinator/leadership.cpp coordinator/lifecycle/leftovers.cpp coordinator/lifecycle/lifecycle.cpp coordinator/lifecycle/membership.cpp coordinator/lifecycle/notices.cpp
  coordinator/ordering.cpp coordinator/slurm/output_path.cpp coordinator/persistent.cpp coordinator/lifecycle/predecessors.cpp
  coordinator/reports.cpp coordinator/state/node_registry.cpp coordinator/slurm_hooks.cpp coordinator/slurm/slurm_lists.cpp
  coordinator/services/staging_grants.cpp coordinator/state/traces.cpp coordinator/lifecycle/attachments.cpp coordinator/slurm/withdrawals.cpp
  node/cgroup.cpp node/cores.cpp node/device_health.cpp node/room.cpp)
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

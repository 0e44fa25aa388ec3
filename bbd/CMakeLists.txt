add_subdirectory(worker)

# All of the coordinator and the node service that needs neither Slurm nor root.
add_library(cistern_control STATIC
  coordinator/coordinator.cpp coordinator/courier.cpp coordinator/enquiries.cpp coordinator/inbox.cpp
  coordinator/failed_devices.cpp coordinator/leadership.cpp coordinator/leftovers.cpp coordinator/lifecycle.cpp coordinator/membership.cpp coordinator/notices.cpp
  coordinator/ordering.cpp coordinator/output_path.cpp coordinator/persistent.cpp coordinator/predecessors.cpp
  coordinator/reports.cpp coordinator/node_registry.cpp coordinator/slurm_hooks.cpp coordinator/slurm_lists.cpp
  coordinator/staging_grants.cpp coordinator/traces.cpp coordinator/attachments.cpp coordinator/withdrawals.cpp
  node/cgroup.cpp node/cores.cpp node/device_health.cpp node/room.cpp)
target_link_libraries(cistern_control PUBLIC cistern_runtime PkgConfig::SODIUM PRIVATE PkgConfig::HWLOC)

# bbd runs as root, and does not link libfabric.
add_executable(bbd
  coordinator/slurm_scheduler.cpp
  node/output_appender.cpp node/mount.cpp node/node.cpp node/job_directories.cpp node/reservation.cpp node/scope.cpp
  daemon.cpp main.cpp private_daemon.cpp role.cpp)
target_link_libraries(bbd PRIVATE cistern_control CLI11::CLI11 PkgConfig::ACL PkgConfig::FUSE Slurm::slurm)

compile_by_directory(cistern_control)
compile_by_directory(bbd)

install(TARGETS bbd)

add_library(cistern_runtime STATIC runtime/log.cpp runtime/loop.cpp runtime/server.cpp)
target_link_libraries(cistern_runtime PUBLIC cistern_common PRIVATE spdlog::spdlog Threads::Threads)

# All of a worker that runs as well over a fake clock, disk and transport.
add_library(cistern_engine STATIC
  access/authoriser.cpp access/extent_rights.cpp access/permissions.cpp
  checkpoint/archive.cpp checkpoint/committer.cpp checkpoint/intake.cpp checkpoint/series.cpp
  early/backlog.cpp early/drainer.cpp early/herald.cpp
  fabric/cipher.cpp fabric/messenger.cpp fabric/outbox.cpp fabric/rpc.cpp
  fs/buffer_tree.cpp fs/cache.cpp fs/census.cpp fs/cleaner.cpp fs/client.cpp fs/contents.cpp
  fs/file_locks.cpp fs/names.cpp fs/open_files.cpp fs/planter.cpp fs/relay.cpp fs/remote_reads.cpp
  fs/stores.cpp fs/sweeper.cpp
  lazy/bindings.cpp lazy/conflicts.cpp lazy/evictor.cpp lazy/fetcher.cpp lazy/lazy.cpp lazy/loader.cpp
  lazy/pass.cpp lazy/prefetcher.cpp lazy/removals.cpp lazy/write_back.cpp
  meta/content_requests.cpp meta/extent_map.cpp meta/file_locks.cpp meta/inode_requests.cpp
  meta/leases.cpp meta/name_requests.cpp meta/orphans.cpp meta/page_caches.cpp meta/rollback.cpp
  meta/shard.cpp meta/snapshots.cpp meta/sources.cpp meta/state.cpp meta/step_plan.cpp meta/transaction_locks.cpp
  meta/transactions.cpp meta/types.cpp meta/undo_log.cpp meta/writers.cpp
  protect/erasure.cpp protect/keeper.cpp protect/log_shipper.cpp protect/mirror.cpp
  protect/mirror_repairs.cpp protect/partners.cpp protect/scrubber.cpp protect/stripe_units.cpp
  protect/striper.cpp protect/stripes.cpp
  report/meter.cpp
  sealed/blocks.cpp sealed/index.cpp sealed/origin.cpp sealed/pack_file.cpp sealed/scan.cpp
  sealed/volume.cpp
  store/cold_read.cpp store/copy_disk.cpp store/crowds.cpp store/index.cpp store/joined_disk.cpp
  store/journal.cpp store/posix_disk.cpp store/rounds.cpp
  store/segment.cpp store/segment_files.cpp store/spares.cpp store/store.cpp store/store_losses.cpp
  store/store_pins.cpp store/store_reads.cpp store/store_requests.cpp
  worker/allowance.cpp worker/crew.cpp worker/engine.cpp worker/guest.cpp worker/guest_crew.cpp
  worker/streams.cpp
  worker/seat.cpp worker/seats.cpp worker/transfers.cpp)
target_link_libraries(cistern_engine PUBLIC cistern_runtime cistern_stage PkgConfig::SODIUM PRIVATE PkgConfig::CRYPTO PkgConfig::ISAL)

add_library(cistern_fabric STATIC
  fabric/endpoint.cpp fabric/fabric_transport.cpp fabric/links.cpp fabric/rails.cpp fabric/routes.cpp)
target_link_libraries(cistern_fabric PUBLIC cistern_engine PkgConfig::FABRIC)

add_executable(bb-worker
  fuse/attribute_operations.cpp fuse/directory_places.cpp fuse/file_operations.cpp
  fuse/killed.cpp fuse/lock_operations.cpp fuse/mappings.cpp fuse/name_operations.cpp fuse/notifier.cpp
  fuse/pages.cpp fuse/prefiller.cpp fuse/promises.cpp fuse/receivers.cpp fuse/request.cpp fuse/sealed_session.cpp
  fuse/session.cpp report/nvml.cpp report/recorder.cpp
  worker/aliases.cpp worker/main.cpp worker/volumes.cpp worker/worker.cpp)
target_link_libraries(bb-worker PRIVATE cistern_fabric cistern_remote cistern_s3 PkgConfig::FUSE ${CMAKE_DL_LIBS})

add_library(cistern_control STATIC
  coordinator/coordinator.cpp coordinator/courier.cpp coordinator/enquiries.cpp coordinator/inbox.cpp
  coordinator/failed_devices.cpp coordinator/leadership.cpp coordinator/leftovers.cpp coordinator/lifecycle.cpp coordinator/membership.cpp coordinator/notices.cpp
  coordinator/ordering.cpp coordinator/output_path.cpp coordinator/persistent.cpp coordinator/predecessors.cpp
  coordinator/reports.cpp coordinator/roster.cpp coordinator/slurm_hooks.cpp coordinator/slurm_lists.cpp
  coordinator/staging_turns.cpp coordinator/traces.cpp coordinator/visits.cpp coordinator/withdrawals.cpp
  node/cgroup.cpp node/cores.cpp node/device_health.cpp node/room.cpp)
target_link_libraries(cistern_control PUBLIC cistern_runtime PkgConfig::SODIUM PRIVATE PkgConfig::HWLOC)

# bbd runs as root, and does not link libfabric.
add_executable(bbd
  coordinator/slurm_scheduler.cpp
  node/letters.cpp node/mount.cpp node/node.cpp node/premises.cpp node/reservation.cpp node/scope.cpp
  daemon.cpp main.cpp private_daemon.cpp role.cpp)
target_link_libraries(bbd PRIVATE cistern_control CLI11::CLI11 PkgConfig::ACL PkgConfig::FUSE Slurm::slurm)

compile_by_directory(cistern_engine)
compile_by_directory(cistern_fabric)
compile_by_directory(bb-worker)
compile_by_directory(cistern_control)
compile_by_directory(bbd)

install(TARGETS bbd bb-worker)

# All of a worker that runs as well over a fake clock, disk and transport.
add_library(cistern_engine STATIC
  fabric/cipher.cpp fabric/messenger.cpp fabric/outbox.cpp fabric/rpc.cpp
  fuse/read_ahead.cpp fuse/write_ring.cpp
  store/broadcast_trees.cpp store/index.cpp store/joined_disk.cpp store/journal.cpp
  store/posix_disk.cpp store/posix_file.cpp store/quota.cpp store/recycled_files.cpp store/replica_disk.cpp store/rounds.cpp
  store/segment.cpp store/segment_files.cpp store/store.cpp store/store_reads.cpp store/write_queue.cpp
  replication/data_server.cpp replication/erasure.cpp replication/log_shipper.cpp replication/mirror.cpp
  replication/protected_store.cpp replication/repairer.cpp replication/replica_set.cpp
  replication/replica_store.cpp replication/scrubber.cpp replication/store_requests.cpp
  replication/stripe_codec.cpp replication/stripe_planner.cpp replication/stripe_table.cpp
  replication/stripes.cpp
  metadata/content_requests.cpp metadata/extent_map.cpp metadata/file_locks.cpp metadata/inode_requests.cpp
  metadata/leases.cpp metadata/name_requests.cpp metadata/orphans.cpp metadata/page_caches.cpp
  metadata/rollback.cpp metadata/shard.cpp metadata/snapshots.cpp metadata/sources.cpp metadata/state.cpp
  metadata/step_plan.cpp metadata/transaction_locks.cpp metadata/transactions.cpp metadata/types.cpp
  metadata/undo_log.cpp metadata/writers.cpp
  client/batch_creator.cpp client/buffer_tree.cpp client/cleaner.cpp client/contents.cpp
  client/file_locks.cpp client/inode_cache.cpp client/metadata_client.cpp client/names.cpp
  client/open_files.cpp client/relay.cpp client/remote_reads.cpp client/stores.cpp client/sweeper.cpp
  client/usage_totals.cpp
  access/authoriser.cpp access/extent_rights.cpp access/permissions.cpp
  cache/dataset/chunks.cpp cache/dataset/index.cpp cache/dataset/pack_file.cpp cache/dataset/scan.cpp
  cache/dataset/source_reader.cpp cache/dataset/volume.cpp
  cache/lazy/bindings.cpp cache/lazy/conflicts.cpp cache/lazy/evictor.cpp cache/lazy/fetcher.cpp
  cache/lazy/lazy.cpp cache/lazy/loader.cpp cache/lazy/pass.cpp cache/lazy/prefetcher.cpp
  cache/lazy/removals.cpp cache/lazy/write_back.cpp
  writeback/backlog.cpp writeback/change_notifier.cpp writeback/close_drainer.cpp
  checkpoint/committer.cpp checkpoint/ingest.cpp checkpoint/object_store_proxy.cpp
  checkpoint/set_committer.cpp
  staging/copy_pool.cpp staging/job_staging.cpp staging/limiter.cpp staging/stream_slots.cpp
  staging/transfers.cpp
  volumes/persistent_client.cpp volumes/persistent_copy_pools.cpp
  report/meter.cpp
  engine.cpp failover.cpp member.cpp)
target_link_libraries(cistern_engine PUBLIC cistern_runtime cistern_stage PkgConfig::SODIUM PRIVATE PkgConfig::CRYPTO PkgConfig::ISAL)

# The real transport.
add_library(cistern_fabric STATIC
  fabric/endpoint.cpp fabric/fabric_transport.cpp fabric/links.cpp fabric/rails.cpp fabric/routes.cpp)
target_link_libraries(cistern_fabric PUBLIC cistern_engine PkgConfig::FABRIC)

add_executable(bb-worker
  fuse/attribute_operations.cpp fuse/channels.cpp fuse/direct_reads.cpp fuse/interception.cpp
  fuse/dataset_session.cpp fuse/directory_dentries.cpp
  fuse/file_operations.cpp fuse/kernel_cache_timeouts.cpp fuse/kernel_notifier.cpp fuse/killed.cpp
  fuse/lock_operations.cpp fuse/mappings.cpp fuse/name_operations.cpp fuse/pages.cpp fuse/prefiller.cpp
  fuse/request_threads.cpp fuse/request.cpp fuse/session.cpp
  main.cpp worker.cpp report/nvml.cpp report/recorder.cpp staging/aliases.cpp volumes/volumes.cpp)
target_link_libraries(bb-worker PRIVATE cistern_fabric cistern_remote cistern_s3 PkgConfig::FUSE ${CMAKE_DL_LIBS})

compile_by_directory(cistern_engine)
compile_by_directory(cistern_fabric)
compile_by_directory(bb-worker)

install(TARGETS bb-worker)

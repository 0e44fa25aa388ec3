add_library(cistern_stage STATIC
  file.cpp file_system.cpp info.cpp name_lock.cpp placement.cpp temp_file_receiver.cpp temp_names.cpp tree.cpp
  copy/directives.cpp copy/directories.cpp copy/dispatcher.cpp copy/leftovers.cpp copy/link_targets.cpp
  copy/links.cpp copy/transfer.cpp copy/wildcards.cpp copy/work_item.cpp
  reconcile/change.cpp reconcile/replay.cpp
  checkpoint/destination_lock.cpp checkpoint/drain.cpp checkpoint/object_versions.cpp
  checkpoint/pending_version.cpp checkpoint/publication.cpp checkpoint/retention.cpp checkpoint/versions.cpp
  posix/client_cache.cpp posix/lock.cpp posix/modes.cpp posix/posix_tree.cpp)
target_link_libraries(cistern_stage PUBLIC cistern_common PRIVATE Threads::Threads)
compile_by_directory(cistern_stage)

if(CISTERN_SERVICE)
  add_subdirectory(remote)
  add_subdirectory(s3)
endif()

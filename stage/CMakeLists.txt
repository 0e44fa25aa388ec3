add_library(cistern_stage STATIC
  arrival.cpp change.cpp checkpoint_drain.cpp claim.cpp client_cache.cpp directives.cpp directories.cpp drafts.cpp
  leftovers.cpp link_targets.cpp links.cpp object_versions.cpp piece.cpp name_lock.cpp placement.cpp posix_lock.cpp
  posix_modes.cpp posix_tree.cpp publication.cpp replay.cpp retention.cpp shipper.cpp transfer.cpp tree.cpp
  versions.cpp wildcards.cpp)
target_link_libraries(cistern_stage PUBLIC cistern_common PRIVATE Threads::Threads)
compile_by_directory(cistern_stage)

if(CISTERN_SERVICE)
  add_subdirectory(remote)
  add_subdirectory(s3)
endif()

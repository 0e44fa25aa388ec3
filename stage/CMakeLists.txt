add_library(cistern_stage STATIC
  arrival.cpp change.cpp checkpoint_drain.cpp claim.cpp client_cache.cpp directives.cpp drafts.cpp links.cpp
  object_versions.cpp piece.cpp placement.cpp posix_tree.cpp publication.cpp replay.cpp retention.cpp
  shipper.cpp transfer.cpp tree.cpp versions.cpp)
target_link_libraries(cistern_stage PUBLIC cistern_common)
compile_by_directory(cistern_stage)

if(CISTERN_SERVICE)
  add_subdirectory(s3)
endif()

add_library(cistern_common STATIC
  account.cpp affinity.cpp checksum.cpp directory.cpp job_environment.cpp manifest.cpp posix.cpp process.cpp
  result.cpp shared_memory.cpp text.cpp trace.cpp unforked.cpp units.cpp wire.cpp
  async/poller.cpp async/sync.cpp async/task.cpp
  control/buffer_state.cpp control/client.cpp control/origin.cpp control/service.cpp
  control/site_protocol.cpp control/socket.cpp
  plan/checkpoint_keys.cpp plan/directive.cpp plan/list_file.cpp plan/object_path.cpp
  plan/options.cpp plan/parser.cpp plan/paths.cpp plan/patterns.cpp plan/places.cpp
  plan/settings.cpp plan/site_rules.cpp plan/volumes.cpp)
target_include_directories(cistern_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cistern_common
  PUBLIC Boost::headers fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::ISAL)

if(CISTERN_SERVICE)
  target_sources(cistern_common PRIVATE config.cpp device_probe.cpp record_file.cpp released.cpp shelves.cpp
    slurm_commands.cpp control/munge_notary.cpp)
  set_property(SOURCE slurm_commands.cpp PROPERTY
    COMPILE_DEFINITIONS CISTERN_SLURM_BINDIR="${SLURM_BINDIR}")
  target_link_libraries(cistern_common PUBLIC Protozero::headers PRIVATE PkgConfig::MUNGE PkgConfig::TOML)
endif()

add_library(cistern_common STATIC
  base/checksum.cpp base/result.cpp base/text.cpp base/units.cpp
  system/account.cpp system/affinity.cpp system/directory.cpp system/posix.cpp system/process.cpp
  system/io_buffer.cpp system/shared_memory.cpp system/unforked.cpp
  encoding/wire.cpp
  async/poller.cpp async/sync.cpp async/task.cpp
  plan/checkpoint_keys.cpp plan/directive.cpp plan/job_environment.cpp plan/list_file.cpp plan/location.cpp
  plan/object_path.cpp plan/options.cpp plan/parser.cpp plan/paths.cpp plan/patterns.cpp plan/backing_paths.cpp
  plan/settings.cpp plan/site_rules.cpp plan/volumes.cpp
  control/buffer_state.cpp control/client.cpp control/service.cpp control/site_protocol.cpp
  control/socket.cpp control/submission_info.cpp
  checkpoint/manifest.cpp
  report/trace.cpp)
target_include_directories(cistern_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cistern_common
  PUBLIC Boost::headers fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::ISAL)

if(CISTERN_SERVICE)
  target_sources(cistern_common PRIVATE
    control/munge_authenticator.cpp encoding/record_file.cpp encoding/released.cpp site/config.cpp
    site/dataset_cache.cpp slurm/commands.cpp system/device_probe.cpp)
  set_property(SOURCE slurm/commands.cpp PROPERTY
    COMPILE_DEFINITIONS CISTERN_SLURM_BINDIR="${SLURM_BINDIR}")
  target_link_libraries(cistern_common PUBLIC Protozero::headers PRIVATE PkgConfig::MUNGE PkgConfig::TOML)

  # What the three daemons share: the event loop, the log and the socket server.
  add_library(cistern_runtime STATIC runtime/log.cpp runtime/loop.cpp runtime/server.cpp)
  target_link_libraries(cistern_runtime PUBLIC cistern_common PRIVATE spdlog::spdlog Threads::Threads)
endif()

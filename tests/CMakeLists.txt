find_package(Catch2 3 QUIET)
if(NOT Catch2_FOUND)
  find_package(Catch2 2.13 REQUIRED)
endif()
include(Catch)

add_library(fakes STATIC fakes/fake_buffer.cpp)
target_link_libraries(fakes PUBLIC cistern_engine)
target_compile_options(fakes PRIVATE -O1)

add_library(fake_nvml MODULE fakes/nvml.c)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fakes)

add_library(catch_main OBJECT unit/main.cpp)
target_link_libraries(catch_main PUBLIC Catch2::Catch2)
target_include_directories(catch_main PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(catch_main PRIVATE -O0)

add_executable(unit_tests
  unit/box_test.cpp unit/buffer_updater_test.cpp unit/cache_test.cpp unit/closed_test.cpp
  unit/commit_test.cpp unit/crash_test.cpp unit/data_plane_test.cpp
  unit/dataset_cache_test.cpp unit/dataset_test.cpp
  unit/external_client_test.cpp unit/file_system_test.cpp unit/formats_test.cpp unit/lazy_test.cpp
  unit/leadership_test.cpp unit/lease_test.cpp unit/lifecycle_test.cpp unit/limiter_test.cpp
  unit/location_test.cpp unit/loop_test.cpp
  unit/meter_test.cpp unit/node_test.cpp unit/order_test.cpp unit/patterns_test.cpp unit/placement_test.cpp
  unit/plan_test.cpp unit/protection_test.cpp unit/refetch_test.cpp unit/relay_test.cpp unit/report_test.cpp
  unit/request_test.cpp unit/rpc_test.cpp unit/s3_test.cpp unit/saving_test.cpp unit/slurm_text_test.cpp
  unit/space_test.cpp unit/staging_test.cpp unit/store_test.cpp unit/stream_slots_test.cpp
  unit/transfer_test.cpp)
target_link_libraries(unit_tests PRIVATE cistern_ckpt_core cistern_control cistern_report cistern_s3 fakes catch_main)
target_compile_definitions(unit_tests PRIVATE CISTERN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(unit_tests PRIVATE -O0) # They take far longer to compile than to run.
compile_by_directory(unit_tests)
catch_discover_tests(unit_tests TEST_PREFIX "unit: " PROPERTIES LABELS unit)

add_executable(simulate sim/checks.cpp sim/cluster.cpp sim/main.cpp sim/model.cpp sim/mortal.cpp
  sim/scale.cpp sim/storage.cpp sim/stories.cpp sim/workload.cpp)
target_link_libraries(simulate PRIVATE cistern_control fakes CLI11::CLI11)
target_compile_options(simulate PRIVATE -O1)
compile_by_directory(simulate)
add_test(NAME "sim: a minute of seeds" COMMAND simulate --seeds 1000000 --seconds 60)
add_test(NAME "sim: a crash at every step" COMMAND simulate --sweep)
add_test(NAME "sim: 1,024 nodes" COMMAND simulate --scale 4 64 1024)
set_tests_properties("sim: a minute of seeds" "sim: a crash at every step" "sim: 1,024 nodes"
  PROPERTIES LABELS sim)

add_executable(fuzz_parsers EXCLUDE_FROM_ALL fuzz/parsers.cpp ../bbd/worker/store/journal.cpp ../bbd/worker/store/rounds.cpp)
target_link_libraries(fuzz_parsers PRIVATE cistern_runtime nlohmann_json::nlohmann_json)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)

# Adds a test for each test_* function in TOPIC.sh, with the properties that follow. The tests of a lane
# take turns, and a name that is taken already gets the lane's.
function(add_script_tests topic lane)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "LABEL;TIMEOUT" "FIXTURES;ENVIRONMENT")
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} definitions REGEX "^test_[a-z0-9_]+\\(\\)")
  foreach(definition IN LISTS definitions)
    string(REGEX MATCH "^test_([a-z0-9_]+)" function "${definition}")
    string(REPLACE "_" " " name "${topic}: ${CMAKE_MATCH_1}")
    if(TEST ${name})
      string(APPEND name " (${lane})")
    endif()
    add_test(NAME ${name} COMMAND bash ${script} ${function})
    set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED "${test_FIXTURES}" RESOURCE_LOCK ${lane}
      ENVIRONMENT "${test_ENVIRONMENT}" LABELS ${test_LABEL} TIMEOUT ${test_TIMEOUT})
  endforeach()
endfunction()

add_subdirectory(fabric)
add_subdirectory(cluster)
add_subdirectory(release)
add_subdirectory(bench)

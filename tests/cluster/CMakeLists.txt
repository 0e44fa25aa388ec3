# Each test_* function in these scripts is one test, on a sandbox. They need root.

add_library(contract_main OBJECT contract/main.cpp)
target_link_libraries(contract_main PUBLIC Catch2::Catch2 MPI::MPI_CXX)
target_include_directories(contract_main PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(contract_main PUBLIC -O0)

# It uses parallel HDF5 beside libckpt's own, as an application would.
pkg_check_modules(PARALLEL_HDF5 REQUIRED IMPORTED_TARGET hdf5-openmpi)
add_executable(ckpt_contract contract/files_test.cpp contract/regions_test.cpp contract/versions_test.cpp)
target_link_libraries(ckpt_contract PRIVATE contract_main Cistern::ckpt cistern_stage PkgConfig::PARALLEL_HDF5)
compile_by_directory(ckpt_contract)

add_executable(posix_contract posix/locks_test.cpp posix/model_test.cpp posix/sharing_test.cpp
  posix/streaming_test.cpp)
target_link_libraries(posix_contract PRIVATE contract_main cistern_common)
compile_by_directory(posix_contract)

add_executable(parallel_io parallel_io.c)
target_link_libraries(parallel_io PRIVATE MPI::MPI_C PkgConfig::PARALLEL_HDF5)

find_package(MPI REQUIRED COMPONENTS Fortran)
add_executable(fortran_contract fortran_contract.f90)
target_link_libraries(fortran_contract PRIVATE Cistern::ckpt_fortran MPI::MPI_Fortran)

add_executable(actor actor.cpp)
target_link_libraries(actor PRIVATE Cistern::ckpt fmt::fmt)

add_executable(knocker knocker.cpp)
target_link_libraries(knocker PRIVATE cistern_fabric)
target_compile_options(knocker PRIVATE -O0)

add_subdirectory(compat)

add_library(killer MODULE killer.c)
set_target_properties(killer PROPERTIES PREFIX "")

set(fixture bash ${CMAKE_CURRENT_SOURCE_DIR}/sandbox.sh)
set(prefix CISTERN_PREFIX=${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME "sandbox: is installed" COMMAND ${fixture} install ${PROJECT_BINARY_DIR})
set_tests_properties("sandbox: is installed" PROPERTIES FIXTURES_SETUP prefix ENVIRONMENT ${prefix} LABELS cluster)

add_test(NAME "python: is installed by pip" COMMAND ${fixture} install-python ${PROJECT_BINARY_DIR})
set_tests_properties("python: is installed by pip" PROPERTIES
  FIXTURES_SETUP "python;released" FIXTURES_REQUIRED prefix ENVIRONMENT ${prefix} LABELS cluster)

# The tests of a lane take turns on one sandbox, and the lanes run side by side.
function(add_lane lane)
  cmake_parse_arguments(PARSE_ARGV 1 lane "" SETUP "OPTIONS;TOPICS")
  set(environment ${prefix} CISTERN_SANDBOX=${CMAKE_CURRENT_BINARY_DIR}/${lane}
    CISTERN_SETUP=${lane_SETUP} CISTERN_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  if(lane_SETUP)
    add_test(NAME "sandbox: ${lane} comes up" COMMAND ${fixture} up --setup ${lane_SETUP} ${lane_OPTIONS})
    set_tests_properties("sandbox: ${lane} comes up" PROPERTIES
      FIXTURES_SETUP ${lane} FIXTURES_REQUIRED prefix ENVIRONMENT "${environment}" LABELS cluster)
    add_test(NAME "sandbox: ${lane} goes down" COMMAND ${fixture} down)
    set_tests_properties("sandbox: ${lane} goes down" PROPERTIES
      FIXTURES_CLEANUP ${lane} ENVIRONMENT "${environment}" LABELS cluster)
  endif()
  foreach(topic IN LISTS lane_TOPICS)
    add_script_tests(${topic} ${lane} FIXTURES prefix ${lane} ${topic} ENVIRONMENT ${environment}
      LABEL cluster TIMEOUT 600)
  endforeach()
endfunction()

add_lane(full SETUP full TOPICS
  main_job buffer file_system programs bbctl shapes life_cycle security order requeue)
add_lane(plugin SETUP plugin TOPICS mistakes shapes faults protection order requeue results)
add_lane(caching SETUP plugin OPTIONS --cache 10 TOPICS backing staging checkpoints checkpoint_faults)
add_lane(data SETUP full TOPICS bench closed interception lazy datasets persistent report scr veloc user_pages)
add_lane(own TOPICS reservations administration network outages s3 tier)
add_lane(site TOPICS devices standby site_settings python released)

add_test(NAME "soak: a minute of mixed jobs" COMMAND ${PROJECT_SOURCE_DIR}/tests/soak.sh 50 1)
set_tests_properties("soak: a minute of mixed jobs" PROPERTIES FIXTURES_REQUIRED prefix LABELS cluster TIMEOUT 900
  ENVIRONMENT "${prefix};CISTERN_SANDBOX=${CMAKE_CURRENT_BINARY_DIR}/soak;CISTERN_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

foreach(release 2205 2302 2311 2405 2411 2505 2511 2605)
  foreach(lua lua5.1 lua5.4)
    set(name "adapters: take the calls of Slurm ${release} in ${lua}")
    add_test(NAME ${name} COMMAND ${lua} ${CMAKE_CURRENT_SOURCE_DIR}/../lua/adapters_test.lua
      ${CMAKE_CURRENT_BINARY_DIR}/prefix/share/cistern ${release})
    set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED prefix LABELS unit
      ENVIRONMENT CISTERN_CONF=${CMAKE_CURRENT_SOURCE_DIR}/../lua/bbd.toml)
  endforeach()
endforeach()

# Each test_* function in these scripts is one test, on a throw-away copy of this machine. They need
# root. clone.sh and clean-debian.sh take too long to be among them.

set(artifacts ${CMAKE_CURRENT_BINARY_DIR}/artifacts)
add_test(NAME "package: is built" COMMAND ${CMAKE_CPACK_COMMAND} -B ${artifacts} WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
set_tests_properties("package: is built" PROPERTIES FIXTURES_SETUP package LABELS release)

# From what pip has compiled for the cluster tests.
add_test(NAME "wheel: is built" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${PROJECT_BINARY_DIR}/tests/cluster/prefix/python/bin/python -m pip wheel --no-index --no-deps
    --no-build-isolation --config-settings=build-dir=${PROJECT_BINARY_DIR}/wheel --wheel-dir ${artifacts} .)
set_tests_properties("wheel: is built" PROPERTIES FIXTURES_SETUP wheel FIXTURES_REQUIRED python LABELS release)

function(add_topic topic)
  add_script_tests(${topic} release FIXTURES ${ARGN} LABEL release TIMEOUT 1800
    ENVIRONMENT CISTERN_ARTIFACTS=${artifacts} CISTERN_VERSION=${PROJECT_VERSION})
endfunction()

add_topic(package package)
add_topic(wheel package wheel)
add_topic(source)

# The real transport, on each libfabric and each provider that can run without hardware.

add_library(strict_provider MODULE strict_provider.cpp)
set_target_properties(strict_provider PROPERTIES OUTPUT_NAME strict-fi CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/providers)
target_include_directories(strict_provider PRIVATE ${FABRIC_INCLUDE_DIRS})
target_compile_options(strict_provider PRIVATE -O0)

add_executable(fabric_tests rails_test.cpp transport_test.cpp)
target_link_libraries(fabric_tests PRIVATE cistern_fabric catch_main)
target_compile_options(fabric_tests PRIVATE -O0)
compile_by_directory(fabric_tests)
add_dependencies(fabric_tests strict_provider)

string(REGEX MATCH "^[0-9]+" own_release ${FABRIC_VERSION})
set(releases ${own_release} 2)
list(REMOVE_DUPLICATES releases)
foreach(release IN LISTS releases)
  foreach(topic tcp shm verbs-like efa-like cxi-like rails)
    set(name "fabric: ${topic} on libfabric ${release}")
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:fabric_tests> ${release} ${topic})
    set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 300
      ENVIRONMENT FI_PROVIDER_PATH=${CMAKE_CURRENT_BINARY_DIR}/providers)
  endforeach()
endforeach()

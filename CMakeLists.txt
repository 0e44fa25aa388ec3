cmake_minimum_required(VERSION 3.25...3.31)
project(Cistern VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A burst buffer and checkpoint service for Slurm")

# pip sets SKBUILD, and builds the Python package alone.
include(CMakeDependentOption)
cmake_dependent_option(CISTERN_SERVICE "Build the burst buffer too, and not libckpt alone" ON "NOT SKBUILD" OFF)
option(CISTERN_PYTHON "Compile the Python package's C++ too, as for a linter" OFF)

include(CTest)
include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/Dependencies.cmake)

# All that `cmake --install` needs, without the tests.
add_custom_target(cistern_product)

add_subdirectory(common)
add_subdirectory(stage)
add_subdirectory(libckpt)
if(NOT CISTERN_SERVICE)
  return()
endif()

add_dependencies(cistern_product bb-worker bbctl bbd hook_pipes spank_bb)
add_subdirectory(bbd)
add_subdirectory(spank-plugin)
add_subdirectory(bbctl)
add_subdirectory(conf)
add_subdirectory(examples)
add_subdirectory(packaging)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()

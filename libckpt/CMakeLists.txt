# The core needs no MPI, and nothing here links libfabric: applications fork.
add_library(cistern_ckpt_core STATIC
  checkpoint.cpp
  advice/adviser.cpp advice/pacer.cpp advice/time_limit.cpp
  base/background.cpp base/group.cpp base/options.cpp base/paths.cpp base/signals.cpp
  backend/direct_backend.cpp backend/worker_backend.cpp
  format/box.cpp format/hdf5_files.cpp format/regions.cpp
  restore/export.cpp restore/part_reader.cpp restore/restarts.cpp restore/restore_plan.cpp
  restore/restorer.cpp
  save/arena.cpp save/part_image.cpp save/saver.cpp)
target_link_libraries(cistern_ckpt_core PUBLIC cistern_stage Threads::Threads PRIVATE HDF5::HDF5)

if(SKBUILD OR CISTERN_PYTHON)
  add_subdirectory(python)
endif()
if(SKBUILD)
  return()
endif()

add_library(cistern_ckpt_mpi STATIC mpi/mpi_group.cpp)
target_link_libraries(cistern_ckpt_mpi PUBLIC cistern_ckpt_core MPI::MPI_CXX)

add_library(ckpt SHARED mpi/api.cpp)
add_library(Cistern::ckpt ALIAS ckpt)
add_dependencies(cistern_product ckpt)
set_target_properties(ckpt PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(ckpt PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ckpt PRIVATE cistern_ckpt_mpi PUBLIC $<BUILD_INTERFACE:MPI::MPI_CXX>)
target_link_options(ckpt PRIVATE
  LINKER:--no-undefined LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(CisternConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(ckpt.pc.in ckpt.pc @ONLY)

add_subdirectory(intercept)
add_subdirectory(compat)
add_subdirectory(fortran)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/Cistern)
install(TARGETS ckpt EXPORT CisternTargets)
install(FILES include/ckpt.h include/ckpt.hpp TYPE INCLUDE)
install(EXPORT CisternTargets NAMESPACE Cistern:: DESTINATION ${package_directory})
install(FILES CisternConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/CisternConfigVersion.cmake
  DESTINATION ${package_directory})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ckpt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

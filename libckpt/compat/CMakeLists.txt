# SCR's and VELOC's C APIs. They have a prefix of their own, where nothing finds them by accident.
set(compat_root ${CMAKE_INSTALL_LIBDIR}/cistern/compat)

add_library(cistern_compat STATIC channel.cpp parameters.cpp)
target_link_libraries(cistern_compat PUBLIC cistern_ckpt_mpi)
compile_by_directory(cistern_compat)

function(add_layer layer library their_target)
  add_library(${layer} SHARED ${ARGN})
  add_library(Cistern::${layer} ALIAS ${layer})
  add_dependencies(cistern_product ${layer})
  compile_by_directory(${layer})
  set_target_properties(${layer} PROPERTIES OUTPUT_NAME ${library} VERSION ${PROJECT_VERSION} SOVERSION 0)
  target_include_directories(${layer} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${compat_root}/include>)
  target_link_libraries(${layer} PRIVATE cistern_compat cistern_intercept PUBLIC $<BUILD_INTERFACE:MPI::MPI_CXX>)
  target_link_options(${layer} PRIVATE
    LINKER:--no-undefined LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

  configure_file(layer.pc.in cistern-${layer}.pc @ONLY)
  configure_file(layerConfig.cmake.in ${layer}Config.cmake @ONLY)
  install(TARGETS ${layer} EXPORT CisternTargets LIBRARY DESTINATION ${compat_root}/lib)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cistern-${layer}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${layer}Config.cmake DESTINATION ${compat_root}/lib/cmake/${layer})
endfunction()

add_layer(scr scr scr::scr
  scr/api.cpp scr/catalog.cpp scr/config.cpp scr/native_index.cpp scr/schedule.cpp scr/session.cpp)
add_layer(veloc veloc-client veloc::client
  veloc/api.cpp veloc/config.cpp veloc/memory.cpp veloc/native_files.cpp veloc/version_set.cpp veloc/session.cpp)

install(DIRECTORY include DESTINATION ${compat_root})

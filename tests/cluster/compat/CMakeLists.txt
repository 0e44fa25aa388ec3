# Programs in plain C that know only SCR's or VELOC's API, for ../scr.sh and ../veloc.sh.
foreach(layer scr veloc)
  add_executable(${layer}_actor ${layer}_actor.c)
  target_link_libraries(${layer}_actor PRIVATE Cistern::${layer} MPI::MPI_C)
  # The sandbox's users can always reach the installed libraries, but not always the build's.
  set_target_properties(${layer}_actor PROPERTIES
    BUILD_RPATH ${PROJECT_BINARY_DIR}/tests/cluster/prefix/${CMAKE_INSTALL_LIBDIR}/cistern/compat/lib)
endforeach()

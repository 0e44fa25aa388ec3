# Programs in plain C that know only SCR's or VELOC's API, for ../scr.sh and ../veloc.sh.
foreach(layer scr veloc)
  add_executable(${layer}_actor ${layer}_actor.c)
  target_link_libraries(${layer}_actor PRIVATE Cistern::${layer} MPI::MPI_C)
endforeach()

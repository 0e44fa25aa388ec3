# Defines Cistern::ckpt, Cistern::scr and Cistern::veloc, which bring MPI with them, and
# Cistern::ckpt_fortran if that was built.
include(CMakeFindDependencyMacro)
# Where /lib is a link to /usr/lib, this file may have been found under a prefix that has no headers.
get_filename_component(_cistern_directory ${CMAKE_CURRENT_LIST_DIR} REALPATH)
include(${_cistern_directory}/CisternTargets.cmake)

get_property(_cistern_languages GLOBAL PROPERTY ENABLED_LANGUAGES)
if(C IN_LIST _cistern_languages)
  set(_cistern_language C)
elseif(CXX IN_LIST _cistern_languages)
  set(_cistern_language CXX)
else()
  set(_cistern_language Fortran)
endif()
find_dependency(MPI COMPONENTS ${_cistern_language})
foreach(_cistern_target Cistern::ckpt Cistern::scr Cistern::veloc)
  # The headers need only MPI's C API, so C++ programs must not expect the old C++ bindings.
  target_compile_definitions(${_cistern_target} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(${_cistern_target} INTERFACE MPI::MPI_${_cistern_language})
endforeach()

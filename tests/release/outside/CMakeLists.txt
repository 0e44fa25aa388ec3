# Somebody else's project, which knows Cistern only as it is installed.
cmake_minimum_required(VERSION 3.25)
project(Outside C CXX Fortran)

find_package(Cistern 0.1 REQUIRED)
find_package(MPI REQUIRED COMPONENTS Fortran)
set(CMAKE_CXX_STANDARD 20)

function(add_program source)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} ${ARGN})
endfunction()

add_program(${EXAMPLES}/heat.c Cistern::ckpt)
add_program(${EXAMPLES}/life.cpp Cistern::ckpt)
add_program(${EXAMPLES}/wave.f90 Cistern::ckpt_fortran MPI::MPI_Fortran)
add_program(with_scr.c Cistern::scr)
add_program(with_veloc.c Cistern::veloc)

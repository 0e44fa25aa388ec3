add_executable(heat heat.c)
target_link_libraries(heat PRIVATE Cistern::ckpt MPI::MPI_C)
add_executable(life life.cpp)
target_link_libraries(life PRIVATE Cistern::ckpt)
if(CMAKE_Fortran_COMPILER)
  find_package(MPI REQUIRED COMPONENTS Fortran)
  add_executable(wave wave.f90)
  target_link_libraries(wave PRIVATE Cistern::ckpt_fortran MPI::MPI_Fortran)
endif()

add_executable(bb-caching-fs caching_fs/main.cpp)
target_include_directories(bb-caching-fs PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bb-caching-fs PRIVATE PkgConfig::FUSE Threads::Threads)
add_dependencies(cistern_product bb-caching-fs)

install(PROGRAMS bb-sandbox TYPE BIN)
install(TARGETS bb-caching-fs DESTINATION lib/cistern)
install(PROGRAMS quickstart.sh DESTINATION share/cistern/examples)
install(FILES fashion.py fashion.sbatch fashion_files.py
  heat.c heat.sbatch lammps.sbatch lammps-requeue.sbatch life.cpp wave.f90
  DESTINATION share/cistern/examples)

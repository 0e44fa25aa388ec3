add_executable(heat heat.c)
target_link_libraries(heat PRIVATE Cistern::ckpt MPI::MPI_C)

install(PROGRAMS bb-sandbox TYPE BIN)
install(FILES heat.c heat.sbatch lammps.sbatch DESTINATION share/cistern/examples)

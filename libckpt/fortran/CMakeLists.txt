# A compiled module suits one compiler only, so the sources are installed too.
install(FILES ckpt_c.f90 ckpt.f90 DESTINATION share/cistern/fortran)
if(NOT CMAKE_Fortran_COMPILER)
  return()
endif()

set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules)
add_library(ckpt_fortran STATIC ckpt_c.f90 ckpt.f90)
add_library(Cistern::ckpt_fortran ALIAS ckpt_fortran)
set_target_properties(ckpt_fortran PROPERTIES Fortran_MODULE_DIRECTORY ${modules})
target_include_directories(ckpt_fortran PUBLIC
  $<BUILD_INTERFACE:${modules}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ckpt_fortran INTERFACE ckpt)
add_dependencies(cistern_product ckpt_fortran)

configure_file(ckpt-fortran.pc.in ckpt-fortran.pc @ONLY)
install(TARGETS ckpt_fortran EXPORT CisternTargets)
install(DIRECTORY ${modules}/ TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ckpt-fortran.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

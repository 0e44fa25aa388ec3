# The compiled part of the Python package. pip builds it, through pyproject.toml.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG REQUIRED)

pybind11_add_module(_core NO_EXTRAS module.cpp handle.cpp python_group.cpp)
target_link_libraries(_core PRIVATE cistern_ckpt_core)
# With an RPATH and no RUNPATH, the interpreter's own libraries come before the system's. In a conda
# environment, PyTorch cannot be imported once an older C++ library has been loaded.
target_link_options(_core PRIVATE
  LINKER:--disable-new-dtags LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
compile_by_directory(_core)
set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _core DESTINATION cistern COMPONENT python)

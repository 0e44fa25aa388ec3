# Everything that Cistern builds on. conf/debian-packages.txt names the packages.

find_package(Boost 1.81 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C CXX)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(FABRIC REQUIRED IMPORTED_TARGET libfabric>=1.11)
pkg_check_modules(FUSE REQUIRED IMPORTED_TARGET fuse3>=3.6)
target_compile_definitions(PkgConfig::FUSE INTERFACE FUSE_USE_VERSION=35)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(MUNGE REQUIRED IMPORTED_TARGET munge)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(TOML REQUIRED IMPORTED_TARGET tomlplusplus)

# Slurm ships no pkg-config file.
find_path(SLURM_INCLUDE_DIR slurm/spank.h REQUIRED)
find_library(SLURM_LIBRARY slurm REQUIRED)
add_library(Slurm::headers INTERFACE IMPORTED)
target_include_directories(Slurm::headers INTERFACE ${SLURM_INCLUDE_DIR})
add_library(Slurm::slurm INTERFACE IMPORTED)
target_link_libraries(Slurm::slurm INTERFACE Slurm::headers ${SLURM_LIBRARY})

# Everything that Cistern builds on. conf/debian-packages.txt names the packages.

find_package(Boost 1.81 REQUIRED)
find_package(fmt REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)

if(NOT SKBUILD)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS C CXX)
endif()

if(NOT CISTERN_SERVICE)
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(ACL REQUIRED IMPORTED_TARGET libacl)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto>=1.1.1)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.68)
pkg_check_modules(FABRIC REQUIRED IMPORTED_TARGET libfabric>=1.11)
pkg_check_modules(FUSE REQUIRED IMPORTED_TARGET fuse3>=3.8)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(MUNGE REQUIRED IMPORTED_TARGET munge)
pkg_check_modules(PUGIXML REQUIRED IMPORTED_TARGET pugixml)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(TOML REQUIRED IMPORTED_TARGET tomlplusplus)
target_compile_definitions(PkgConfig::FUSE INTERFACE FUSE_USE_VERSION=35)

# Neither protozero nor Slurm ships a pkg-config file.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
add_library(Protozero::headers INTERFACE IMPORTED)
target_include_directories(Protozero::headers INTERFACE ${PROTOZERO_INCLUDE_DIR})

find_path(SLURM_INCLUDE_DIR slurm/spank.h REQUIRED)
find_library(SLURM_LIBRARY slurm REQUIRED)
add_library(Slurm::headers INTERFACE IMPORTED)
target_include_directories(Slurm::headers INTERFACE ${SLURM_INCLUDE_DIR})
add_library(Slurm::slurm INTERFACE IMPORTED)
target_link_libraries(Slurm::slurm INTERFACE Slurm::headers ${SLURM_LIBRARY})

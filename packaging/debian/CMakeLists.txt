# `cpack --preset release` packs the build for /usr, whatever prefix it was configured with.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME cistern)
set(CPACK_PACKAGE_CONTACT "Cistern <root@localhost>" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "burst buffer and checkpoint service for Slurm")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/compress.cmake)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# The samples and units name the prefix, so the install step must be told the real one.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"Cistern joins the NVMe in a job's own nodes into one POSIX file system, fills
it before the job, takes MPI checkpoints at the speed of a memory copy, and
drains everything to backing storage.

This package has the daemons, the Slurm plugin, bbctl, and libckpt with its
headers. It starts no service and changes no configuration.")

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS fuse3)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "munge, slurm-client")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "bash-completion, hdf5-tools, iproute2, libopenmpi-dev, libpmix-dev, pkg-config, procps, slurm-wlm")

# Slurm refuses a plugin that was built for another release, and all of its programs depend on this package.
file(STRINGS ${SLURM_INCLUDE_DIR}/slurm/slurm_version.h definition REGEX "define SLURM_VERSION_NUMBER")
string(REGEX MATCH "0x[0-9a-f]+" slurm "${definition}")
math(EXPR year "${slurm} >> 16")
math(EXPR month "(${slurm} >> 8) & 255")
math(EXPR next_month "${month} + 1")
set(CPACK_DEBIAN_PACKAGE_BREAKS
  "slurm-wlm-basic-plugins (<< ${year}.${month}), slurm-wlm-basic-plugins (>= ${year}.${next_month})")

# The libraries for SCR's and VELOC's programs are private, so no other package may come to depend on them.
get_target_property(soversion ckpt SOVERSION)
file(CONFIGURE OUTPUT shlibs CONTENT "libckpt ${soversion} cistern (>= ${PROJECT_VERSION})\n")

set(control postinst postrm prerm triggers)
list(TRANSFORM control PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
  ${control} ${CMAKE_CURRENT_BINARY_DIR}/shlibs ${CMAKE_CURRENT_BINARY_DIR}/../preinst)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

include(CPack)

"""UNTESTED: Spack has never run this recipe. It is written for Spack 1.0.

spack repo add packaging/spack/spack_repo/cistern
spack install cistern ^slurm@RELEASE
"""

from pathlib import Path

from spack.package import depends_on, variant, version, when
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Cistern(CMakePackage):
    """A burst buffer and checkpoint service for Slurm."""

    # The checkout that this recipe is in.
    git = Path(__file__).resolve().parents[6].as_uri()

    version("main", branch="main")

    variant("service", default=True, description="Build the burst buffer, and not libckpt alone")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build")
    depends_on("cmake@3.25:", type="build")
    depends_on("pkgconfig", type="build")

    depends_on("boost@1.74:", type="build")
    depends_on("fmt@9:")
    depends_on("hdf5@1.10:")
    depends_on("isa-l")
    depends_on("mpi")
    depends_on("nlohmann-json", type="build")

    with when("+service"):
        depends_on("acl")
        depends_on("cli11@2.1:2.4", type="build")
        depends_on("curl@7.68:")
        depends_on("hwloc@2.1:")
        depends_on("libfabric@1.11:")
        depends_on("libfuse@3.8:")
        depends_on("libsodium")
        depends_on("munge")
        depends_on("openssl@1.1.1:")
        depends_on("protozero", type="build")
        depends_on("pugixml")
        # The plugin suits one release, so declare the cluster's own as an external.
        depends_on("slurm")
        depends_on("spdlog")
        depends_on("tomlplusplus")

    def cmake_args(self) -> list[str]:
        return [
            self.define_from_variant("CISTERN_SERVICE", "service"),
            self.define("BUILD_TESTING", False),
            self.define("CMAKE_INSTALL_LIBDIR", "lib"),
        ]

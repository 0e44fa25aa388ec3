# It has been built and installed only with Debian's rpm, so its dependencies and Fedora's macros
# are untested.
#
#   git archive --prefix=cistern-0.1.0/ -o ~/rpmbuild/SOURCES/cistern-0.1.0.tar.gz HEAD
#   rpmbuild -bb packaging/rpm/cistern.spec
#
# The names of packages are Fedora's. Like the Debian package, it owns no file in /etc.

Name:           cistern
Version:        0.1.0
Release:        1%{?dist}
Summary:        Burst buffer and checkpoint service for Slurm
License:        NOASSERTION
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cmake >= 3.25 gcc-c++ gcc-gfortran ninja-build systemd-rpm-macros
BuildRequires:  boost-devel cli11-devel fmt-devel fuse3-devel hdf5-devel hwloc-devel
BuildRequires:  isa-l-devel json-devel libacl-devel libcurl-devel libfabric-devel libsodium-devel
BuildRequires:  munge-devel openmpi-devel openssl-devel protozero-devel pugixml-devel slurm-devel
BuildRequires:  spdlog-devel tomlplusplus-devel
Requires:       fuse3 slurm
Recommends:     munge

# Those for SCR's and VELOC's programs must not stand in for the originals.
%global __provides_exclude_from ^(%{_libdir}|%{_prefix}/lib)/cistern/

%description
Cistern joins the NVMe in a job's own nodes into one POSIX file system, fills
it before the job, takes MPI checkpoints at the speed of a memory copy, and
drains everything to backing storage.

%prep
%autosetup

%build
%{?_openmpi_load}
%{set_build_flags}
cmake -B build/release -G Ninja -DBUILD_TESTING=OFF \
  -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCMAKE_INSTALL_LIBDIR=%{_lib}
cmake --build build/release %{?_smp_mflags}
%{?_openmpi_unload}

%install
DESTDIR=%{buildroot} cmake --install build/release

%pre -f build/release/packaging/preinst

%preun
if [ "$1" -eq 0 ]; then
  %{_prefix}/lib/cistern/package-guard remove || exit 1
fi
%{?systemd_preun:%systemd_preun cistern-metrics.timer bbd-coordinator.service bbd.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart bbd-coordinator.service bbd.service}

%files
%{_bindir}/bb*
%{_includedir}/ckpt*
%{_libdir}/libckpt*
%{_libdir}/cistern/
%{_libdir}/cmake/Cistern/
%{_libdir}/pkgconfig/*.pc
%{_prefix}/lib/cistern/
%{_prefix}/lib/systemd/system/*
%{_datadir}/bash-completion/completions/bb*
%{_datadir}/cistern/
%{_docdir}/cistern/
%{_mandir}/man?/bb*

#!/bin/bash
# Builds with the oldest or the newest versions that Cistern is meant for, and runs the quick start.
# Those come from conda-forge, and all other libraries from this machine, which is Debian 12.
#   versions.sh oldest|newest, as root
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$PWD/build/$*
tools=$work/tools
case $* in
  oldest) # RHEL 9's, and RHEL 8's glibc.
    packages=(gxx_linux-64=11 sysroot_linux-64=2.28 boost-cpp=1.75 libfuse=3.10 fmt=8 spdlog=1.10)
    packages+=(libcurl libhwloc openssl) # Debian keeps their headers among those of its own glibc.
    export CC=$tools/bin/x86_64-conda-linux-gnu-cc CXX=$tools/bin/x86_64-conda-linux-gnu-c++
    # This machine's libraries need its own glibc, which they get when they run.
    export CFLAGS="-idirafter /usr/include" CXXFLAGS="-idirafter /usr/include"
    export LDFLAGS="-Wl,--allow-shlib-undefined -L$tools/x86_64-conda-linux-gnu/sysroot/usr/lib -L/usr/lib/x86_64-linux-gnu"
    ;;
  newest)
    packages=(libboost-headers fmt=12 'spdlog>=1.16')
    export LDFLAGS=-Wl,--allow-shlib-undefined,-rpath,$tools/lib # They run with conda-forge's libstdc++.
    ;;
  *) echo "usage: versions.sh oldest|newest" >&2 && exit 2 ;;
esac

conf/install-packages.sh build run sandbox
tests/conda-forge.sh "$tools" "${packages[@]}"
rm -rf "$work/tree" # Packaged headers keep their dates.
# Unoptimised, since that takes half the time. Debian's Fortran would bring its own runtime.
cmake -B "$work/tree" -G Ninja -DBUILD_TESTING=OFF -DCMAKE_Fortran_COMPILER=NOTFOUND \
  -DCMAKE_PREFIX_PATH="$tools" -DCMAKE_INSTALL_RPATH_USE_LINK_PATH=ON
cmake --build "$work/tree" --parallel "$(nproc)" -- -k 0
cmake --install "$work/tree" --prefix "$work/prefix"
"$work/prefix/share/cistern/examples/quickstart.sh"
echo "It passed with ${packages[*]}"

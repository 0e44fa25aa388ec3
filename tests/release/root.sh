# Makes a directory the root of this mount namespace, which must be a private one with its own
# processes. chroot would not do: whatever joins one of a sandbox's namespaces leaves a chroot.
# shellcheck shell=bash

# furnish ROOT: gives it what a running system has, but for a service manager and cgroups.
furnish() {
  mount -t proc proc "$1/proc"
  mount -t sysfs sysfs "$1/sys"
  mount --rbind /dev "$1/dev"
  mount -t tmpfs tmpfs "$1/dev/shm"
  mount -t tmpfs -o mode=755 tmpfs "$1/run"
  ln -sf ../proc/self/mounts "$1/etc/mtab"
}

# bind_mount ROOT DIRECTORY [PLACE]: shows one of this machine's directories in it.
bind_mount() { mount --mkdir --bind "$2" "$1${3:-$2}"; }

# mount_ccache ROOT: shows it this user's cache, and exports the settings on which hits depend.
mount_ccache() {
  CCACHE_DIR=$(ccache --get-config cache_dir)
  CCACHE_BASEDIR=$(ccache --get-config base_dir)
  CCACHE_MAXSIZE=$(ccache --get-config max_size)
  export CCACHE_DIR CCACHE_BASEDIR CCACHE_MAXSIZE
  [[ $(ccache --get-config hash_dir) == true ]] || export CCACHE_NOHASHDIR=1
  mkdir -p "$CCACHE_DIR"
  bind_mount "$1" "$CCACHE_DIR"
}

# share_flags CHECKOUT: has a copy of the checkout compile as tests/run.sh does, so that ccache hits.
# The copy must also be seen at the checkout's own path.
share_flags() {
  mkdir -p "$1/build/release"
  echo CMAKE_COMPILE_WARNING_AS_ERROR:BOOL=ON >"$1/build/release/CMakeCache.txt"
}

# move_into ROOT: it must be a mount point. Afterwards nothing else of the machine can be reached.
move_into() {
  cd "$1" || exit
  mkdir run/machine
  pivot_root . run/machine
  cd / || exit
  hash -r
  umount --lazy /run/machine
}

# Makes, boots and commands emulated Debian 12 machines. The caller has set CHECKOUT and WORK, and has
# a network namespace of its own.
# shellcheck shell=bash

readonly -A ADDRESSES=([slurmctl]=10.78.0.1 [n1]=10.78.0.2 [n2]=10.78.0.3)
declare -A EMULATORS=()

in_root() { unshare --mount --pid --fork --mount-proc="$WORK/root/proc" chroot "$WORK/root" env DEBIAN_FRONTEND=noninteractive "$@"; }

# A cluster's machine before Cistern comes. It needs the network, and is kept for the next run.
make_root() {
  local root=$WORK/root
  [[ ! -e $root/etc/is-ready ]] || return 0
  rm -rf "$root"
  bootstrap_suite bookworm "$root"
  cp /etc/hosts /etc/resolv.conf "$root/etc"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
  echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe"
  printf '%s\n' MODULES=list COMPRESS=zstd | install -D /dev/stdin "$root/etc/initramfs-tools/conf.d/small"
  in_root apt-get update -qq
  in_root apt-get install -qq --yes --no-install-recommends dbus ibverbs-providers iproute2 jq kmod libpmix-dev \
    linux-image-amd64 munge nfs-kernel-server openmpi-bin procps slurm-client slurmctld slurmd systemd-sysv udev zstd
  printf '%s\n' virtio_pci virtio_blk ext4 crc32c_generic >>"$root/etc/initramfs-tools/modules"
  in_root update-initramfs -u
  in_root useradd --uid 42001 --shell /bin/bash --home-dir /pfs/user user
  touch "$root/etc/is-ready"
}

# make_image PACKAGE: installs that, which is the installation page's first step.
make_image() {
  local root=$WORK/root files=$CHECKOUT/tests/release/guest name
  cp /etc/hosts /etc/resolv.conf "$root/etc"
  cp "$1" "$root/tmp/cistern.deb"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
  in_root apt-get install -qq --yes --reinstall --no-install-recommends /tmp/cistern.deb
  in_root apt-get clean
  rm -f "$root"/{usr/sbin/policy-rc.d,etc/resolv.conf,etc/hostname}
  echo "127.0.0.1 localhost" >"$root/etc/hosts"
  for name in "${!ADDRESSES[@]}"; do echo "${ADDRESSES[$name]} $name" >>"$root/etc/hosts"; done
  cp "$files"/*.{service,socket} "$root/etc/systemd/system"
  cp "$files"/*.conf "$root/etc/slurm"
  in_root systemctl --quiet enable hardware shell.socket
  in_root systemctl --quiet disable slurmctld slurmd nfs-server
  in_root systemctl --quiet mask getty.target apt-daily{,-upgrade}.timer e2scrub_reap.service
  rm -f "$WORK/disk"
  mke2fs -q -t ext4 -d "$root" "$WORK/disk" 6G
}

# ISA-L 2.30 takes an older processor than Westmere for one that has its instructions.
boot() {
  ip tuntap add "$1" mode tap
  ip link set "$1" master switch up
  qemu-system-x86_64 -accel tcg -cpu Westmere -smp 2 -m 1536 -nodefaults -display none -no-reboot \
    -kernel "$WORK/root/vmlinuz" -initrd "$WORK/root/initrd.img" -serial "file:$WORK/$1.console" \
    -append "root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0 systemd.hostname=$1" \
    -drive "file=$WORK/disk,format=raw,if=virtio,snapshot=on" -device virtio-rng-pci \
    -nic "tap,ifname=$1,script=no,downscript=no,model=virtio-net-pci,mac=02:00:00:00:00:0${ADDRESSES[$1]##*.}" &
  EMULATORS[$1]=$!
}

boot_all() {
  ip link add switch up type bridge
  ip address add 10.78.0.254/24 dev switch
  local name
  for name in "${!ADDRESSES[@]}"; do boot "$name"; done
  for name in "${!ADDRESSES[@]}"; do eventually as_root_on "$name" true; done
}

pull_plug() { kill -KILL "${EMULATORS[$1]}"; }

# as_root_on MACHINE SCRIPT: prints what it does, and has its status.
as_root_on() {
  local connection said
  exec {connection}<>"/dev/tcp/${ADDRESSES[$1]}/2222" || return
  printf 'bash -ec %q </dev/null 2>&1; echo " $?"; exit\n' "$2" >&"$connection"
  said=$(cat <&"$connection")
  exec {connection}>&-
  printf %s "${said% *}"
  [[ ${said##* } == 0 ]]
}

# as_user SCRIPT: on the controller, in the user's directory.
as_user() { as_root_on slurmctl "runuser -u user -- bash -ec $(printf %q "cd; $1")"; }

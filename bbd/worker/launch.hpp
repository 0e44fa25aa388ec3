// What bbd hands to a worker that it starts.
#pragma once

#include <string>

#include "common/control/buffer_state.hpp"
#include "common/site/config.hpp"

namespace cistern::worker {

/// The descriptors that a worker finds open.
inline constexpr int kLaunchFd = 3;  // A Launch.
inline constexpr int kMountFd = 4;   // /dev/fuse, if `mounted`.
inline constexpr int kSocketFd = 5;  // Listening for libckpt, if `mounted`.
inline constexpr int kFirstDeviceFd =
    6;  // Its directory on each device, and then each volume's mount.

struct Launch {
  Assignment assignment;
  /// The owner's groups. The worker takes on its owner's identity itself: had bbd done so, the
  /// owner could attach a debugger while the program loads.
  std::vector<uint32_t> groups;
  /// $BB_ROOT.
  std::string root;
  std::string node_socket;
  FabricConfig fabric;
  /// The address to use on the fabric if the site names no interface.
  std::string source_address;
  /// False once the job is over, and only the drain remains.
  bool mounted = false;
  uint32_t device_count = 0;
  /// An earlier process has been a member, so the devices must hold its journals.
  bool has_served = false;
  S3Config s3;
  ScrubConfig scrub;
};

}  // namespace cistern::worker

// What bbd passes to a bb-worker process that it starts: open descriptors at fixed numbers, and a
// Launch with the worker's settings. bbd/node/job_directories.cpp writes them.
#pragma once

#include <string>

#include "common/control/buffer_state.hpp"
#include "common/site/config.hpp"

namespace cistern::worker {

/// A file that holds the encoded Launch.
inline constexpr int kLaunchFd = 3;
/// The /dev/fuse connection of the buffer's mount, if Launch::mounted.
inline constexpr int kMountFd = 4;
/// The listening socket for libckpt, if Launch::mounted.
inline constexpr int kSocketFd = 5;
/// The first of a run of descriptors: the worker's directory on each device and then, if
/// Launch::mounted, the /dev/fuse connection of each of the plan's volumes.
inline constexpr int kFirstDeviceFd = 6;

struct Launch {
  Assignment assignment;
  /// The groups of the job's user. The worker switches to that user itself. If bbd did so before
  /// the exec, the user could attach a debugger while the program loads.
  std::vector<uint32_t> groups;
  /// The job's directory on this node, which the job knows as $BB_ROOT.
  std::string root;
  /// The path of bbd's unix socket.
  std::string node_socket;
  FabricConfig fabric;
  /// This node's numeric IP address. The FileServer listens on it, and the fabric uses it if the
  /// site names no interface.
  std::string source_address;
  /// True if bbd has made the job's mounts. False once the job is over, and only the drain remains.
  bool mounted = false;
  uint32_t device_count = 0;
  /// True if an earlier process has run this member, so that the devices must hold its journals.
  bool has_served = false;
  S3Config s3;
  ScrubConfig scrub;
};

}  // namespace cistern::worker

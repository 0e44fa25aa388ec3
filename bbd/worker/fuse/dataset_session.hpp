// Serves the FUSE mount of a read-only volume, such as a dataset.
//
// Nothing in the volume changes, so the kernel may cache everything for ever, and sends no request
// for an open or a close. session.hpp serves the mounts that can be written.
#pragma once

#include "bbd/worker/cache/dataset/volume.hpp"
#include "bbd/worker/report/meter.hpp"
#include "common/runtime/loop.hpp"

namespace cistern::fuse {

/// worker::Volumes owns one for each such mount. Its threads end only with the mount, so it must
/// live as long as the process.
class DatasetSession {
 public:
  virtual ~DatasetSession() = default;

  /// Stops pushing files into the kernel's caches: see prefiller.hpp. Requests are still served.
  virtual void stop_filling() = 0;
  /// How many requests the kernel has sent.
  [[nodiscard]] virtual uint64_t requests() const = 0;
  /// Why the last failed read failed. Empty if none has.
  [[nodiscard]] virtual std::string failure() const = 0;
};

/// Starts serving. `device` is /dev/fuse, already mounted at `mount_point`, and `volume` must have
/// started. `on_request` runs for each request. `meter` may be null.
Result<std::unique_ptr<DatasetSession>> serve_dataset(
    Loop& loop, ThreadPool& lanes, Fd device, dataset::Volume& volume, const Assignment& assignment,
    const std::string& mount_point, std::function<void()> on_request, report::Meter* meter);

}  // namespace cistern::fuse

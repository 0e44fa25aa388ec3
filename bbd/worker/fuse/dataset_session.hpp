// Serves the mount of a sealed volume. Nothing in it changes, so the kernel may keep everything for
// ever, and tells us of no open or close.
#pragma once

#include "bbd/worker/cache/dataset/volume.hpp"
#include "bbd/worker/report/meter.hpp"
#include "common/runtime/loop.hpp"

namespace cistern::fuse {

/// Its threads end only with the mount, so it must live as long as the process.
class DatasetSession {
 public:
  virtual ~DatasetSession() = default;

  virtual void stop_filling() = 0;
  [[nodiscard]] virtual uint64_t requests() const = 0;
  /// Why some read has failed; empty if none has.
  [[nodiscard]] virtual std::string failure() const = 0;
};

/// `device` is /dev/fuse, already mounted at `mount_point`, and `volume` has started. `meter` may
/// be null.
Result<std::unique_ptr<DatasetSession>> serve_dataset(
    Loop& loop, Fd device, dataset::Volume& volume, const Assignment& assignment,
    const std::string& mount_point, std::function<void()> on_request, report::Meter* meter);

}  // namespace cistern::fuse

// The training workloads of MLPerf Storage, with its times for a B200.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace bench::ai {

struct Shape {
  std::string_view name;
  /// The mean of theirs; ours are all alike. Each sample is a file.
  uint64_t sample_bytes = 0;
  unsigned samples_per_batch = 0;
  double batch_seconds = 0;
  /// Of each accelerator.
  unsigned readers = 0;
  /// The least share of its time that an accelerator must compute for.
  double least_busy = 0;

  /// What an accelerator takes if it never waits.
  [[nodiscard]] double bytes_per_second() const {
    return static_cast<double>(sample_bytes * samples_per_batch) / batch_seconds;
  }
};

inline constexpr std::array kShapes{
    Shape{"unet3d", 146'600'628, 7, 0.162, 4, 0.9},
    Shape{"retinanet", 323'000, 24, 0.04755, 4, 0.85},
};

inline constexpr unsigned kPrefetchedBatches = 2;
/// The size of 3D U-Net's model, the only one that these workloads give.
inline constexpr uint64_t kModelBytes = 499'153'191;

}  // namespace bench::ai

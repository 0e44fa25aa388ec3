// The training workloads of MLPerf Storage, with its times for an H100.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace bench::ai {

struct Shape {
  std::string_view name;
  /// The mean of theirs; ours are all alike.
  uint64_t sample_bytes = 0;
  unsigned samples_per_file = 0;
  unsigned samples_per_batch = 0;
  double batch_seconds = 0;
  /// Of each accelerator.
  unsigned readers = 0;
  /// The least share of its time that an accelerator must compute for.
  double least_busy = 0;

  [[nodiscard]] uint64_t file_bytes() const { return sample_bytes * samples_per_file; }
  /// What an accelerator takes if it never waits.
  [[nodiscard]] double bytes_per_second() const {
    return static_cast<double>(sample_bytes * samples_per_batch) / batch_seconds;
  }
};

inline constexpr std::array kShapes{
    Shape{"resnet50", 114'660, 1251, 400, 0.224, 8, 0.9},
    Shape{"unet3d", 146'600'628, 1, 7, 0.323, 4, 0.9},
    Shape{"cosmoflow", 2'828'486, 1, 1, 0.0035, 4, 0.7},
};

inline constexpr unsigned kPrefetchedBatches = 2;
/// The size of 3D U-Net's model, the only one that these workloads give.
inline constexpr uint64_t kModelBytes = 499'153'191;

}  // namespace bench::ai

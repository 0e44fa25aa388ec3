// A training set, and reads of it that come from the device and are checked.
//
// Its files are named by their numbers. A sample begins with a CRC32C of the rest, which depends on
// its number too, so another sample's bytes do not pass.
#pragma once

#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "common/base/bytes.hpp"
#include "tests/bench/ai/shapes.hpp"

namespace bench::ai {

void fill_with_noise(cistern::ByteSpan bytes, uint64_t seed);
void make_training_set(const Shape& shape, const std::string& directory, unsigned files);

/// Epoch after epoch, in shuffled order. A real training set is far larger than memory; this one
/// has no file read by two at once, and drops each from the page cache when it has been read.
class TrainingSet {
 public:
  /// What is under `holder` is dropped from the page cache between epochs: it is where the bytes
  /// of `directory` really lie.
  TrainingSet(const Shape& shape, std::string directory, std::string holder, unsigned files);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// How many threads may read at once.
  [[nodiscard]] unsigned most_readers() const { return files_ / 2; }

  /// Reads and checks the next sample, in calls of the buffer's size.
  void read_next(cistern::ByteSpan buffer);

 private:
  unsigned take();
  [[nodiscard]] bool read_sample(int fd, unsigned file, cistern::ByteSpan buffer) const;

  const Shape& shape_;
  std::string directory_;
  std::string holder_;
  unsigned files_;
  std::mutex mutex_;
  std::mt19937 random_{std::random_device()()};
  std::vector<unsigned> waiting_;
  std::vector<unsigned> finished_;
};

}  // namespace bench::ai

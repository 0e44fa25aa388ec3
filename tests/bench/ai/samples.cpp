#include "tests/bench/ai/samples.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <numeric>

#include "common/base/checksum.hpp"
#include "common/system/posix.hpp"
#include "tests/bench/subject.hpp"

namespace bench::ai {
namespace {

using cistern::ByteSpan;
using cistern::crc32c;

uint32_t seed_for(unsigned file) { return crc32c(std::as_bytes(std::span(&file, 1))); }

std::string path_of(const std::string& directory, unsigned file) {
  return fmt::format("{}/{}", directory, file);
}

void evict(int fd) { ::posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED); }

void evict_all(const std::string& directory) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (const auto fd = cistern::open_file(entry.path(), O_RDONLY)) evict(fd->get());
  }
}

}  // namespace

void fill_with_noise(ByteSpan bytes, uint64_t seed) {
  std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1, 0> noise(seed);
  for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t word = noise();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
}

void make_training_set(const Shape& shape, const std::string& directory, unsigned files) {
  std::vector<char> contents(shape.sample_bytes);
  const ByteSpan bytes = std::as_writable_bytes(std::span(contents));
  for (unsigned file = 0; file < files; ++file) {
    fill_with_noise(bytes, seed_for(file));
    const uint32_t sum = crc32c(bytes.subspan(sizeof sum), seed_for(file));
    std::memcpy(bytes.data(), &sum, sizeof sum);
    write_file(path_of(directory, file), contents, false);
  }
}

TrainingSet::TrainingSet(const Shape& shape, std::string directory, std::string holder,
                         unsigned files)
    : shape_(shape),
      directory_(std::move(directory)),
      holder_(std::move(holder)),
      files_(files),
      finished_(files) {
  std::iota(finished_.begin(), finished_.end(), 0U);
  evict_all(directory_);
}

void TrainingSet::read_next(ByteSpan buffer) {
  const unsigned file = take();
  const std::string path = path_of(directory_, file);
  const auto fd = cistern::open_file(path, O_RDONLY);
  if (!fd) require(false, fd.error().message);
  if (!read_sample(fd->get(), file, buffer))
    require(false, fmt::format("{} is wrong, or cannot be read", path));
  evict(fd->get());
  const std::scoped_lock lock(mutex_);
  finished_.push_back(file);
}

unsigned TrainingSet::take() {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) {
    if (holder_ != directory_) evict_all(holder_);
    std::swap(waiting_, finished_);
    std::ranges::shuffle(waiting_, random_);
  }
  const unsigned file = waiting_.back();
  waiting_.pop_back();
  return file;
}

bool TrainingSet::read_sample(int fd, unsigned file, ByteSpan buffer) const {
  uint32_t expected = 0;
  uint32_t sum = seed_for(file);
  for (uint64_t at = 0; at < shape_.sample_bytes; at += buffer.size()) {
    ByteSpan piece = buffer.first(std::min(buffer.size(), shape_.sample_bytes - at));
    const auto length = cistern::read_at(fd, at, piece);
    if (!length || *length != piece.size()) return false;
    if (at == 0) {
      std::memcpy(&expected, piece.data(), sizeof expected);
      piece = piece.subspan(sizeof expected);
    }
    sum = crc32c(piece, sum);
  }
  return sum == expected;
}

}  // namespace bench::ai

#include "bbctl/bench/streams.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "bbctl/bench/steps.hpp"

namespace cistern::bbctl::bench {
namespace {

constexpr size_t kPageReads = 501;
constexpr size_t kPageWords = kPageBytes / sizeof(uint64_t);

/// Random bytes, with each page stamped by its offset, so that no device can compress or
/// deduplicate them.
class Transfer {
 public:
  Transfer(uint64_t seed, uint64_t bytes) : seed_(seed), words_(bytes / sizeof(uint64_t)) {
    std::ranges::generate(words_, std::mt19937_64(seed));
  }

  Status write(int file, uint64_t offset) {
    for (size_t word = 0; word < words_.size(); word += kPageWords)
      words_[word] = stamp(offset, word);
    return write_at(file, offset, std::as_bytes(std::span(words_)));
  }

  Status read(int file, uint64_t offset) {
    const ByteSpan bytes = std::as_writable_bytes(std::span(words_));
    TRY_LET(length, read_at(file, offset, bytes));
    bool intact = length == bytes.size();
    for (size_t word = 0; intact && word < words_.size(); word += kPageWords)
      intact = words_[word] == stamp(offset, word);
    return intact ? Status(kDone) : fail(EIO, "the bytes at {} are not those written", offset);
  }

 private:
  [[nodiscard]] uint64_t stamp(uint64_t offset, size_t word) const {
    return seed_ + offset + (word * sizeof(uint64_t));
  }

  uint64_t seed_;
  std::vector<uint64_t> words_;
};

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// No request comes during a step, so readable standard input means that it has ended.
Status check_still_wanted() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return ::poll(&input, 1, 0) > 0 ? fail(ECANCELED) : Status(kDone);
}

}  // namespace

Result<double> time_write(const TestFile& test_file) {
  Transfer transfer(test_file.seed, kTransferBytes);
  const Stopwatch watch;
  for (uint64_t offset = 0; offset < test_file.bytes; offset += kTransferBytes) {
    TRY(check_still_wanted());
    TRY(transfer.write(test_file.file, offset));
  }
  if (::fsync(test_file.file) != 0) return fail_errno("cannot sync");
  return watch.seconds();
}

Result<double> time_read(const TestFile& test_file) {
  Transfer transfer(test_file.seed, kTransferBytes);
  const Stopwatch watch;
  for (uint64_t offset = 0; offset < test_file.bytes; offset += kTransferBytes) {
    TRY(check_still_wanted());
    TRY(transfer.read(test_file.file, offset));
  }
  return watch.seconds();
}

Result<double> time_page_reads(const TestFile& test_file) {
  Transfer transfer(test_file.seed, kPageBytes);
  std::mt19937_64 random(test_file.seed);
  std::vector<double> times(kPageReads);
  for (double& time : times) {
    TRY(check_still_wanted());
    const uint64_t offset = random() % (test_file.bytes / kPageBytes) * kPageBytes;
    const Stopwatch watch;
    TRY(transfer.read(test_file.file, offset));
    time = watch.seconds();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void evict(int file) { ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED); }

}  // namespace cistern::bbctl::bench

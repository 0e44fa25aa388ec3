#include "tests/bench/ai/training.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <fstream>
#include <future>
#include <list>
#include <thread>

#include "common/base/units.hpp"

namespace bench::ai {
namespace {

using Seconds = std::chrono::duration<double>;
using std::chrono::steady_clock;

constexpr size_t kTransferBytes = 256 * cistern::kKiB;
/// Fewer would be served in large part by what was read before the first.
constexpr unsigned kMinSteps = 4;

double seconds_since(steady_clock::time_point start) {
  return Seconds(steady_clock::now() - start).count();
}

double bytes_from_disks() {
  std::ifstream counters("/proc/vmstat");
  double kibibytes = 0;
  for (std::string word; counters >> word;) {
    if (word == "pgpgin") counters >> kibibytes;
  }
  return kibibytes * 1024;
}

/// One accelerator's readers, and the samples that they have ready.
class Loader {
 public:
  Loader(TrainingSet& set, unsigned readers, std::atomic<uint64_t>& samples_read)
      : set_(set), batch_(set.shape().samples_per_batch), samples_read_(samples_read) {
    while (readers_.size() < readers)
      readers_.emplace_back([this](const std::stop_token& stop) { read(stop); });
  }

  void take_batch() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return ready_ >= batch_; });
    ready_ -= batch_;
    emptied_.notify_all();
  }

  void stop() {
    for (std::jthread& reader : readers_) reader.request_stop();
  }

 private:
  void read(const std::stop_token& stop) {
    cistern::Bytes buffer(kTransferBytes);
    while (!stop.stop_requested()) {
      set_.read_next(buffer);
      deliver(stop);
    }
  }

  void deliver(const std::stop_token& stop) {
    ++samples_read_;
    std::unique_lock lock(mutex_);
    emptied_.wait(lock, stop, [this] { return ready_ < kPrefetchedBatches * batch_; });
    if (++ready_ == batch_) filled_.notify_one();
  }

  TrainingSet& set_;
  unsigned batch_;
  std::atomic<uint64_t>& samples_read_;
  std::mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable_any emptied_;
  unsigned ready_ = 0;
  std::vector<std::jthread> readers_;
};

/// The future has the seconds that all of it took.
std::future<double> start_checkpoint(const Checkpointing* checkpointing) {
  if (checkpointing == nullptr) return std::async(std::launch::deferred, [] { return 0.0; });
  const auto start = steady_clock::now();
  checkpointing->capture();
  return std::async(std::launch::async, [=] {
    checkpointing->complete();
    return seconds_since(start);
  });
}

Trial take_steps(TrainingSet& set, unsigned accelerators, double step_seconds, double seconds,
                 const Checkpointing* checkpointing) {
  const Shape& shape = set.shape();
  const unsigned readers = std::min(shape.readers, set.most_readers() / accelerators);
  const double disks_before = bytes_from_disks();
  std::atomic<uint64_t> samples_read = 0;
  std::list<Loader> loaders;
  while (loaders.size() < accelerators) loaders.emplace_back(set, readers, samples_read);

  std::ranges::for_each(loaders, &Loader::take_batch);
  const auto start = steady_clock::now();
  std::future<double> checkpoint = start_checkpoint(checkpointing);
  unsigned steps = 0;
  for (; steps < kMinSteps || seconds_since(start) < seconds ||
         checkpoint.wait_for(Seconds::zero()) == std::future_status::timeout;
       ++steps) {
    std::this_thread::sleep_for(Seconds(step_seconds));
    std::ranges::for_each(loaders, &Loader::take_batch);
  }
  const double steps_per_second = steps / seconds_since(start);

  std::ranges::for_each(loaders, &Loader::stop);
  loaders.clear();
  const auto sample_bytes = static_cast<double>(shape.sample_bytes);
  return {
      .busy = steps_per_second * step_seconds,
      .bytes_per_second = steps_per_second * accelerators * shape.samples_per_batch * sample_bytes,
      .from_disk =
          (bytes_from_disks() - disks_before) / sample_bytes / static_cast<double>(samples_read),
      .checkpoint_seconds = checkpoint.get()};
}

}  // namespace

Trial train(TrainingSet& set, double load, double seconds, const Checkpointing* checkpointing) {
  const double accelerators = std::min<double>(std::ceil(load), set.most_readers());
  return take_steps(set, static_cast<unsigned>(accelerators),
                    set.shape().batch_seconds * accelerators / load, seconds, checkpointing);
}

Trial read_flat_out(TrainingSet& set, double seconds) {
  return take_steps(set, 1, 0, seconds, nullptr);
}

}  // namespace bench::ai

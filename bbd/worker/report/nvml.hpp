// Reads GPU utilisation through NVML, NVIDIA's management library. The library is loaded at run
// time, so a node need not have it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::report {

/// The Recorder has one while its job runs. Every call may block for long, the destructor too, so
/// use it on a thread of its own.
class Nvml {
 public:
  /// Loads the library and finds `gpus`. Each is an NVML index, a UUID or kAllGpus, as in
  /// NodeShare. ENOENT if the node has no such library.
  static Result<std::unique_ptr<Nvml>> open(const std::vector<std::string>& gpus);
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  /// Returns, for each GPU, the percentage of NVML's last sampling period in which a kernel ran.
  /// That period is between 1/6 s and 1 s, depending on the GPU.
  [[nodiscard]] Result<std::vector<uint32_t>> sample() const;

 private:
  explicit Nvml(void* library) : library_(library) {}

  template <class... Arguments>
  Status call(const char* function, Arguments... arguments) const;
  Status add(const std::string& gpu);

  void* library_;
  std::vector<void*> devices_;
};

}  // namespace cistern::report

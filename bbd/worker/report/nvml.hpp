// NVIDIA's management library, loaded where a node has it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::report {

/// Every call may block for long, the destructor too.
class Nvml {
 public:
  /// See NodeShare for `gpus`.
  static Result<std::unique_ptr<Nvml>> open(const std::vector<std::string>& gpus);
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  /// For each GPU, the percentage of the last moment in which it ran some kernel.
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

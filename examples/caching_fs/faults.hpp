// The faults that 'bb-sandbox fault' has switched on.
//
// Each is a file in one directory, which holds a pattern for the paths that it applies to.
#pragma once

#include <fnmatch.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

namespace cistern::sandbox {

class Faults {
 public:
  explicit Faults(std::filesystem::path directory) : directory_(std::move(directory)) {}

  /// Whether `fault` is on for the file that the link `descriptor` in /proc leads to.
  [[nodiscard]] bool applies(const char* fault, const std::string& descriptor) const {
    std::string pattern;
    if (!std::getline(std::ifstream(directory_ / fault), pattern)) return false;
    std::error_code unknown;
    const auto path = std::filesystem::read_symlink(descriptor, unknown);
    return ::fnmatch(pattern.c_str(), path.c_str(), 0) == 0;
  }

  /// Waits for as long as `fault` applies. The file FAULT.reached tells a test that a call waits.
  void wait_out(const char* fault, const std::string& descriptor) const {
    if (!applies(fault, descriptor)) return;
    std::ofstream(directory_ / (fault + std::string(".reached"))).close();
    while (applies(fault, descriptor)) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

 private:
  std::filesystem::path directory_;
};

}  // namespace cistern::sandbox

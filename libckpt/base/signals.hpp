// The library's use of signals. A handler that the application had is still called, and is put back
// when the last of these objects is gone.
#pragma once

#include <cstdint>
#include <string>

namespace cistern::ckpt {

/// While it lives, a signal is counted and does not end the process.
class SignalWatch {
 public:
  explicit SignalWatch(int signal);
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  [[nodiscard]] bool has_fired() const;

 private:
  int signal_;
  uint32_t count_before_;
};

/// While it lives, SIGTERM makes a directory before it has its usual effect.
class SigtermMarker {
 public:
  explicit SigtermMarker(std::string path);
  SigtermMarker(const SigtermMarker&) = delete;
  SigtermMarker& operator=(const SigtermMarker&) = delete;
  ~SigtermMarker();

  /// It is safe in a signal handler.
  void say() const;

 private:
  std::string path_;
};

}  // namespace cistern::ckpt

// The library's signal handling. A handler that the application had installed is still called, and
// is put back when the last of these objects for its signal is destroyed.
#pragma once

#include <cstdint>
#include <string>

namespace cistern::ckpt {

/// While this object lives, its signal is recorded and does not end the process.
class SignalWatch {
 public:
  explicit SignalWatch(int signal);
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  /// True if the signal has come since this object was made.
  [[nodiscard]] bool has_fired() const;

 private:
  int signal_;
  uint32_t count_before_;
};

/// While this object lives, SIGTERM creates the directory `path` before it has its usual effect.
/// Restarts uses that to tell a preemption from a crash.
class SigtermMarker {
 public:
  explicit SigtermMarker(std::string path);
  SigtermMarker(const SigtermMarker&) = delete;
  SigtermMarker& operator=(const SigtermMarker&) = delete;
  ~SigtermMarker();

  /// Creates the directory. It is safe to call in a signal handler.
  void create() const;

 private:
  std::string path_;
};

}  // namespace cistern::ckpt

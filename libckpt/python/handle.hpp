// The C++ object behind a cistern.Checkpoint. cistern/_core.pyi gives the contract of each call.
//
// Every call releases the GIL while it works, and throws a Failure for an error.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>
#include <variant>

#include "libckpt/checkpoint.hpp"

namespace cistern::ckpt::python {

/// An error on its way to Python, where module.cpp raises it as a cistern.CheckpointError.
struct Failure : std::exception {
  explicit Failure(Error why) : error(std::move(why)) {}
  Error error;
};

template <class T>
T value_of(Result<T> result) {
  if (!result) throw Failure(result.error());
  return std::move(*result);
}

/// A rank's argument to a collective call, or a message that says why it has none. A message makes
/// the call fail on all ranks.
template <class T>
using OrReason = std::variant<std::string, T>;

/// An element type's name, the global shape, and a block's offset and count.
using Geometry = std::tuple<std::string, Extents, Extents, Extents>;
using Arrays = std::map<std::string, OrReason<std::pair<Geometry, pybind11::buffer>>>;
/// A version's number, its kind, and the geometry of each region that this rank saved in it.
using Contents = std::tuple<int64_t, std::string, std::map<std::string, Geometry>>;
/// A file's name and size, and the function that fills a memoryview from an offset in it.
using PartSource = std::tuple<std::string, uint64_t, pybind11::function>;

/// An intact version of tensors. It keeps the name and the reader of the file that was last read.
struct Found {
  Candidate candidate;
  std::string name{};
  std::optional<PartReader> reader{};
};

/// Python owns it. Calls from several threads run one at a time. A forked child cannot use it.
class Handle {
 public:
  Handle(pybind11::object group, const std::string& name, std::string options,
         const std::string& destination, bool has_arena);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  std::string directory();

  void save(int64_t version, Arrays arrays, bool deferred);
  std::optional<int64_t> restore(std::optional<int64_t> version, const Arrays& arrays);
  std::optional<Contents> describe(std::optional<int64_t> version);
  void reserve(uint64_t bytes);
  void wait(int level);
  bool should_save();
  bool should_stop();

  void save_tensors(int64_t version, const OrReason<PartSource>& source);
  void add_index(const std::string& name, const pybind11::bytes& contents);
  std::unique_ptr<Found> find_tensors(std::optional<int64_t> version);
  void read(Found& found, const std::string& name, uint64_t offset, const pybind11::buffer& into);
  void note_loaded(const Found& found, uint64_t bytes);

  void close(bool collective);

 private:
  /// Runs `body` on the checkpoint, with `lock_` held and the GIL released.
  template <class Body>
  auto call(Body body);

  pid_t process_ = ::getpid();
  uint32_t rank_ = 0;
  std::mutex lock_;
  /// The thread that holds `lock_`, so that a call from its signal handler fails and does not
  /// deadlock.
  std::atomic<std::thread::id> caller_;
  /// Keeps alive the arrays that a deferred save may still be copying.
  Arrays deferred_arrays_;
  std::unique_ptr<Checkpoint> checkpoint_;
};

}  // namespace cistern::ckpt::python

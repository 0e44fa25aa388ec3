// libckpt for C++20: handles that close themselves, spans, and exceptions.
//
// Each method makes the C call of the same name. ckpt.h gives its contract, and says when a
// checkpoint is safe, and from what. A method that fails throws CheckpointError, and a collective
// one throws on all ranks or on none.
#ifndef CKPT_HPP
#define CKPT_HPP

#include <ckpt.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <type_traits>
#include <vector>

namespace cistern {

/// A failed call. code() is its errno value, and what() is the message of ckpt_error.
class CheckpointError : public std::runtime_error {
 public:
  CheckpointError(int error, const std::string& what) : std::runtime_error(what), error_(error) {}
  [[nodiscard]] std::error_code code() const { return {error_, std::generic_category()}; }

 private:
  int error_;
};

/// A coordinate for each dimension of a row-major array.
using Index = std::vector<int64_t>;

/// Memory that outlives the expression that names it: a span, or a container that is no temporary.
template <class Range>
concept Memory = std::ranges::contiguous_range<Range> && std::ranges::borrowed_range<Range> &&
                 std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>;

namespace ckpt_detail {

inline int checked(int status) {
  if (status < 0) throw CheckpointError(-status, ckpt_error());
  return status;
}

/// Prints a failure, for destructors, which cannot throw.
inline void report(int status) {
  if (status < 0) std::fprintf(stderr, "ckpt: error: %s\n", ckpt_error());
}

template <class T>
constexpr ckpt_type_t type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8,
                "an array holds integers, floats or doubles");
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? CKPT_FLOAT32 : CKPT_FLOAT64;
  constexpr std::array kSigned{CKPT_INT8, CKPT_INT16, CKPT_INT32, CKPT_INT64};
  constexpr std::array kUnsigned{CKPT_UINT8, CKPT_UINT16, CKPT_UINT32, CKPT_UINT64};
  constexpr size_t kWidth = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  return std::is_signed_v<T> ? kSigned[kWidth] : kUnsigned[kWidth];
}

}  // namespace ckpt_detail

/// A stage-in or stage-out that has been started. Its destructor waits for it, and prints a
/// failure.
class Transfer {
 public:
  /// Returns true if the transfer has succeeded, and false while it runs. Throws if it has failed.
  bool test() {
    int done = 1;
    if (handle_ && ckpt_transfer_test(handle_.get(), &done) < 0) wait();
    return done != 0;
  }
  /// Waits for the transfer to end. Throws if it has failed.
  void wait() {
    if (handle_) ckpt_detail::checked(ckpt_transfer_wait(handle_.release()));
  }

 private:
  friend class Checkpoint;
  struct Wait {
    void operator()(ckpt_transfer_t* handle) const {
      ckpt_detail::report(ckpt_transfer_wait(handle));
    }
  };
  explicit Transfer(ckpt_transfer_t* handle) : handle_(handle) {}

  std::unique_ptr<ckpt_transfer_t, Wait> handle_;
};

// NOLINTBEGIN(readability-make-member-function-const): they change what the handle stands for.
/// An open checkpoint. The destructor closes it, which is collective, and must run before
/// MPI_Finalize. While an exception unwinds the stack, the destructor calls ckpt_abandon instead,
/// since the other ranks may never close. In both cases it waits for a deferred save, so declare
/// the protected memory before this object.
class Checkpoint {
 public:
  /// Where a rank's block lies. `global`, `offset` and `count` are as in ckpt_protect_array. Give
  /// `extent` and `start`, as in ckpt_set_layout, only if the memory has ghost cells.
  struct Block {
    Index global;
    Index offset;
    Index count;
    Index extent{};
    Index start{};
  };

  Checkpoint(MPI_Comm comm, const std::string& name, const std::string& options = "") {
    ckpt_t* opened = nullptr;
    ckpt_detail::checked(ckpt_open_with(comm, name.c_str(), options.c_str(), &opened));
    handle_.reset(opened);
  }

  /// Registers memory as this rank's own bytes. Register it again if it moves or changes size.
  template <Memory Range>
  void protect(const std::string& name, Range&& memory) {
    const std::span bytes = std::as_writable_bytes(std::span(memory));
    ckpt_detail::checked(ckpt_protect(get(), name.c_str(), bytes.data(), bytes.size()));
  }

  /// Registers memory as this rank's block of a global array, whose element type is inferred.
  /// Throws unless the memory has exactly the elements of `extent` or, without that, of `count`.
  template <Memory Range>
  void protect_array(const std::string& name, Range&& memory, const Block& block) {
    const std::span elements(memory);
    const bool ghosts = !block.extent.empty() || !block.start.empty();
    if (!fits(block, ghosts, elements.size())) {
      ckpt_protect(get(), name.c_str(), nullptr, 1);  // So that no save goes ahead without it.
      throw CheckpointError(EINVAL, "cannot protect '" + name +
                                        "': its block's dimensions differ, or do not match its " +
                                        std::to_string(elements.size()) + " elements");
    }
    ckpt_detail::checked(
        ckpt_protect_array(get(), name.c_str(), elements.data(),
                           ckpt_detail::type_of<std::ranges::range_value_t<Range>>(),
                           static_cast<int>(block.global.size()), block.global.data(),
                           block.offset.data(), block.count.data()));
    ckpt_detail::checked(ckpt_set_layout(get(), name.c_str(),
                                         ghosts ? block.extent.data() : nullptr,
                                         ghosts ? block.start.data() : nullptr));
  }

  /// Registers a number that is the same on all ranks, such as a step counter.
  template <class T>
  void protect_value(const std::string& name, T& value) {
    protect_array(name, std::span(&value, 1), {{1}, {0}, {1}});
  }

  void unprotect(const std::string& name) {
    ckpt_detail::checked(ckpt_unprotect(get(), name.c_str()));
  }

  /// Restores the newest intact version and returns its number, or nothing if there has never been
  /// a version.
  std::optional<int64_t> restore() { return find(ckpt_restore); }
  /// Restores `version`, and never falls back to another.
  void restore(int64_t version) { ckpt_detail::checked(ckpt_restore_version(get(), version)); }

  /// Describes a saved region, or returns nothing if there has never been a version.
  std::optional<ckpt_region_t> query(const std::string& name, int64_t version = CKPT_LATEST) {
    ckpt_region_t region{};
    if (ckpt_detail::checked(ckpt_query(get(), version, name.c_str(), &region)) == CKPT_NONE)
      return {};
    return region;
  }

  void save(int64_t version) { ckpt_detail::checked(ckpt_save(get(), version)); }
  void save_deferred(int64_t version) { ckpt_detail::checked(ckpt_save_deferred(get(), version)); }
  void wait(ckpt_level_t level) { ckpt_detail::checked(ckpt_wait(get(), level)); }
  bool should_save() { return ask(ckpt_should_save); }
  bool should_stop() { return ask(ckpt_should_stop); }

  void begin_save(int64_t version) { ckpt_detail::checked(ckpt_begin_save(get(), version)); }
  std::optional<int64_t> begin_restore() { return find(ckpt_begin_restore); }
  std::filesystem::path path(const std::string& file) {
    std::array<char, PATH_MAX> found{};
    ckpt_detail::checked(ckpt_path(get(), file.c_str(), found.data(), found.size()));
    return found.data();
  }
  /// Ends the save or restore of files. Returns false if any rank passed false.
  bool end(bool valid) {
    const int status = ckpt_end(get(), valid ? 1 : 0);
    return status != -ECANCELED && ckpt_detail::checked(status) == CKPT_OK;
  }

  [[nodiscard]] Transfer stage_in(const std::filesystem::path& source,
                                  const std::filesystem::path& destination) {
    return start(ckpt_stage_in, source, destination);
  }
  [[nodiscard]] Transfer stage_out(const std::filesystem::path& source,
                                   const std::filesystem::path& destination) {
    return start(ckpt_stage_out, source, destination);
  }

  /// Closes the checkpoint. It throws on failure, where the destructor would only print the error.
  void close() { ckpt_detail::checked(ckpt_close(handle_.release())); }

  /// The C handle, which this object still owns.
  [[nodiscard]] ckpt_t* get() const { return handle_.get(); }

 private:
  struct Close {
    void operator()(ckpt_t* handle) const {
      std::uncaught_exceptions() == 0 ? ckpt_detail::report(ckpt_close(handle))
                                      : ckpt_abandon(handle);
    }
  };

  static bool fits(const Block& block, bool ghosts, size_t elements) {
    const Index& held = ghosts ? block.extent : block.count;
    size_t volume = 1;
    for (const int64_t length : held) volume *= static_cast<size_t>(length);
    const size_t n = block.global.size();
    return block.offset.size() == n && block.count.size() == n && held.size() == n &&
           (!ghosts || block.start.size() == n) && volume == elements;
  }

  std::optional<int64_t> find(decltype(ckpt_restore)* call) const {
    int64_t version = 0;
    if (ckpt_detail::checked(call(get(), &version)) == CKPT_NONE) return {};
    return version;
  }

  bool ask(decltype(ckpt_should_save)* call) const {
    int yes = 0;
    ckpt_detail::checked(call(get(), &yes));
    return yes != 0;
  }

  Transfer start(decltype(ckpt_stage_in)* call, const std::filesystem::path& source,
                 const std::filesystem::path& destination) const {
    ckpt_transfer_t* started = nullptr;
    ckpt_detail::checked(call(get(), source.c_str(), destination.c_str(), &started));
    return Transfer(started);
  }

  std::unique_ptr<ckpt_t, Close> handle_;
};
// NOLINTEND(readability-make-member-function-const)

}  // namespace cistern

#endif

// Names a file or a directory in any of the places that Cistern copies between: the buffer, a
// mounted file system, or an object store.
//
// A location has one spelling as text, which is what users see in messages and what records store:
//
//   $BB_JOB/out/a                the job's files, in the buffer
//   $CHECKPOINTS/run-1f/7        the checkpoints area of the buffer
//   $SNAPSHOTS/42/$BB_JOB/out/a  snapshot 42 of one of the job's files
//   /scratch/out/a               a mounted file system
//   s3://bucket/out/a            an object store; object_path.hpp says how keys are spelled
//
// Only this class knows those prefixes. Nothing here looks at any storage.
#pragma once

#include <fmt/format.h>

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"

namespace cistern {

/// A plain value. Locations compare, sort and are encoded exactly as their text is.
class Location {
 public:
  enum class Kind : uint8_t {
    kNone,  // The empty location.
    kJobFiles,
    kCheckpoints,
    kSnapshot,
    kFileSystem,
    kObjectStore,
  };

  /// Makes the empty location, which names nothing.
  Location() = default;

  /// The top of the job's files, which the job sees as $BB_JOB. A persistent buffer's files have
  /// the same top, in that buffer's own tree.
  static Location job_files();
  /// The directory of the buffer that holds a directory for each checkpoint set.
  static Location checkpoints();
  /// The contents that `file` had when snapshot `id` was taken. `file` is there only for messages.
  static Location snapshot(uint64_t id, const Location& file);
  /// A path on a mounted file system. It must be absolute if another process is to use it.
  static Location file_system(std::string path) { return Location(std::move(path)); }
  /// "BUCKET" or "BUCKET/NAME/NAME". For an address that a user wrote, call read_object_path.
  static Location object_store(std::string_view path);

  /// Returns the location whose text() is `text`, for text from a user, a record or a message. It
  /// never fails and changes nothing: text with no known prefix is a path on a file system. For a
  /// path in a directive, which may have variables or be relative, see paths.hpp.
  static Location parse(std::string text) { return Location(std::move(text)); }

  [[nodiscard]] Kind kind() const;
  [[nodiscard]] bool empty() const { return text_.empty(); }
  /// True for the job's files, the checkpoints area and snapshots.
  [[nodiscard]] bool in_buffer() const;
  [[nodiscard]] bool in_job_files() const { return kind() == Kind::kJobFiles; }
  [[nodiscard]] bool in_object_store() const { return kind() == Kind::kObjectStore; }
  /// True in an object store, and for an absolute path on a file system.
  [[nodiscard]] bool on_backing() const;

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const char* c_str() const { return text_.c_str(); }
  /// Returns what object_store() was given. Requires a location in an object store.
  [[nodiscard]] std::string bucket_and_names() const;
  /// Returns the id that snapshot() was given, or 0 for any other kind of location.
  [[nodiscard]] uint64_t snapshot_id() const;
  /// In an object store, a final slash means the prefix, and never the object of the same name.
  [[nodiscard]] bool has_final_slash() const { return text_.ends_with('/'); }

  /// Appends text and adds no slash, as for ".partial". To add a name, call join_path.
  [[nodiscard]] Location with_suffix(std::string_view suffix) const;
  /// Returns the text that follows `top`, such as "/b/c", or "" for `top` itself. Requires a
  /// location that is within `top`.
  [[nodiscard]] std::string suffix_after(const Location& top) const;
  /// Returns where this would be if the directory `from`, which it is within, were at `to`.
  [[nodiscard]] Location rebased(const Location& from, const Location& to) const;
  /// Keeps the first `length` bytes of the text, or all of it if it has no more.
  [[nodiscard]] Location truncated(size_t length) const;

  auto operator<=>(const Location&) const = default;

 private:
  explicit Location(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

// These do for a location what the functions of the same names do for text. Like those, they go by
// the text alone, and follow no links.

/// An empty `name` gives the directory with a final slash.
Location join_path(const Location& directory, std::string_view name);
/// Empty for the top of the job's files or of the checkpoints area, and for "/".
Location parent_of(const Location& location);
std::string name_of(const Location& location);
/// True for `directory` itself too.
bool is_within(const Location& location, const Location& directory);
std::string quote(const Location& location);
std::string printable(const Location& location);
/// Equals the fingerprint of the text. Files and names in storage carry it, so it cannot change.
inline uint64_t fingerprint(const Location& location) { return fingerprint(location.text()); }

}  // namespace cistern

/// Formats a location as its text.
template <>
struct fmt::formatter<cistern::Location> : fmt::formatter<fmt::string_view> {
  template <class Context>
  auto format(const cistern::Location& location, Context& context) const {
    return fmt::formatter<fmt::string_view>::format(location.text(), context);
  }
};

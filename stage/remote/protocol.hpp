// The requests by which a program on another machine reads a tree, as `bbctl ls` and `bbctl cp`
// read a buffer. The client (remote_tree.hpp) sends each to a worker's TreeServer, which replies
// with the result of the matching call of ReadableTree or File.
#pragma once

#include "stage/tree.hpp"

namespace cistern::stage::remote {

/// The most bytes that one Read returns.
inline constexpr uint64_t kMaxReadBytes = kMiB;

struct Stat {
  static constexpr std::string_view kName = "tree.stat";
  using Reply = Info;
  Location path;
  Links links = Links::kKeep;
};

struct Page {
  /// The cursor that asks for the next page. 0 at the end of the listing.
  uint64_t cursor = 0;
  /// Empty at the end of the listing.
  std::vector<Entry> entries{};
};

/// Starts a listing if `cursor` is 0, and otherwise goes on with the one that it names. A cursor
/// works once. ESTALE if the server no longer has that listing.
struct Scan {
  static constexpr std::string_view kName = "tree.scan";
  using Reply = Page;
  Location path;
  uint64_t cursor = 0;
};

struct ReadLink {
  static constexpr std::string_view kName = "tree.read_link";
  using Reply = std::string;
  Location path;
};

struct RealPath {
  static constexpr std::string_view kName = "tree.real_path";
  using Reply = Location;
  Location path;
};

/// Reads a range of a file. The reply is short at the end of the file, or at kMaxReadBytes.
struct Read {
  static constexpr std::string_view kName = "tree.read";
  using Reply = Bytes;
  Location path;
  uint64_t offset = 0;
  uint64_t length = 0;
};

struct FindData {
  static constexpr std::string_view kName = "tree.find_data";
  using Reply = Range;
  Location path;
  Range within;
};

}  // namespace cistern::stage::remote

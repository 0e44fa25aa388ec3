// How a program on another machine reads a tree, as `bbctl ls` and `bbctl cp` read a buffer.
#pragma once

#include "stage/tree.hpp"

namespace cistern::stage::remote {

inline constexpr uint64_t kMaxReadBytes = kMiB;

struct Stat {
  static constexpr std::string_view kName = "tree.stat";
  using Reply = Info;
  Location path;
  Links links = Links::kKeep;
};

struct Page {
  /// For the next request.
  uint64_t cursor = 0;
  /// Empty at the end.
  std::vector<Entry> entries{};
};

/// Starts a listing, or goes on with the one that `cursor` names.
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

// Answers the requests of protocol.hpp from a tree. It changes nothing, and checks no caller: its
// service must be open only to those who may read the whole tree.
#pragma once

#include <map>

#include "common/control/service.hpp"
#include "stage/remote/protocol.hpp"

namespace cistern::stage::remote {

/// A worker's FileServer owns one.
class TreeServer {
 public:
  /// Adds a handler for each request to `service`.
  TreeServer(ReadableTree& tree, Service& service);

 private:
  Async<Info> stat(const Stat& request);
  Async<Page> scan(const Scan& request);
  Async<std::string> read_link(const ReadLink& request);
  Async<Location> real_path(const RealPath& request);
  Async<Bytes> read(const Read& request);
  Async<Range> find_data(const FindData& request);

  ReadableTree& tree_;
  /// The open listings, by cursor, and so the oldest first.
  std::map<uint64_t, std::unique_ptr<Listing>> listings_;
  uint64_t cursors_issued_ = 0;
};

}  // namespace cistern::stage::remote

// Makes many small files at the cost of one: one append for their bytes, and one journal record.
#pragma once

#include "bbd/worker/client/stores.hpp"
#include "bbd/worker/metadata/protocol.hpp"
#include "stage/buffer.hpp"

namespace cistern::client {

class BatchCreator {
 public:
  BatchCreator(fabric::Rpc& rpc, Stores& stores, Owner owner)
      : rpc_(rpc), stores_(stores), owner_(owner) {}

  /// Makes all of those that have not failed, or none. EEXIST if a name is taken.
  Async<> create_batch(InodeId directory, std::span<const stage::Payload> payloads);
  /// The same, for files whose bytes stay at their sources.
  Async<> create_batch(InodeId directory, std::span<const stage::Stub> stubs, bool cached);
  /// See stage::BufferFileSystem::bind.
  Async<> bind(const metadata::Attributes& inode, const stage::Copy& copy);

  /// What a file that is copied in remembers, so that bytes which it loses can be fetched again.
  [[nodiscard]] std::optional<metadata::Source> source_to_keep(const stage::Copy& copy) const;

 private:
  fabric::Rpc& rpc_;
  Stores& stores_;
  Owner owner_;
};

}  // namespace cistern::client

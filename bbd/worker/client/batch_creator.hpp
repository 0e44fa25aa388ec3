// Creates many small files in one directory for about the cost of one, for a stage-in. A batch
// takes one append for all of its bytes, and one record in the shard's journal.
#pragma once

#include "bbd/worker/client/stores.hpp"
#include "bbd/worker/metadata/protocol.hpp"
#include "stage/buffer.hpp"

namespace cistern::client {

/// Each ClientLayer and each worker::PersistentClient owns one, for its buffer tree.
class BatchCreator {
 public:
  BatchCreator(fabric::Rpc& rpc, Stores& stores, Owner owner)
      : rpc_(rpc), stores_(stores), owner_(owner) {}

  /// Creates a file in `directory` for each payload that was read successfully. It creates all of
  /// them or none. EEXIST if one of the names is taken.
  Async<> create_batch(InodeId directory, std::span<const stage::Payload> payloads);
  /// Creates *stubs* in `directory`, all or none: files whose bytes stay at their sources until
  /// they are needed. `cached` says that they belong to a cache. EEXIST if one of the names is
  /// taken.
  Async<> create_batch(InodeId directory, std::span<const stage::Stub> stubs, bool cached);
  /// Records that `inode`, a directory or link in a cache, corresponds to `copy.source`.
  Async<> bind(const metadata::Attributes& inode, const stage::Copy& copy);

  /// Returns the source to record with a file that is staged in, so that bytes which the buffer
  /// loses can be fetched again. There is none unless the source is a regular file on backing
  /// storage. Nor is there in a persistent buffer, whose members never read backing storage for a
  /// job.
  [[nodiscard]] std::optional<metadata::Source> source_to_keep(const stage::Copy& copy) const;

 private:
  fabric::Rpc& rpc_;
  Stores& stores_;
  Owner owner_;
};

}  // namespace cistern::client

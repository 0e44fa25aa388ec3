// Reads files' bytes from their sources on backing storage, within the site's limits, and stores
// them in the buffer. A shard's Fetcher decides what to load, and may use any member's Loader.
#pragma once

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "bbd/worker/client/stores.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::lazy {

/// Each member's Lazy owns one. It serves the Load request.
class Loader {
 public:
  Loader(const stage::Context& staging, fabric::Rpc& rpc, client::Stores& stores);

  /// Waits until the site's rate allows `bytes` more. Call it before assign().
  /// Bytes that are read `ahead`, with nobody waiting for them, have the lowest priority.
  Async<> throttle(uint64_t bytes, bool ahead) { return copy_pool_.throttle(bytes, ahead); }
  /// Has the Loader of `worker` carry out a Load.
  Async<Load::Reply> assign(NodeId worker, const Load& load) { return rpc_.call(worker, load); }
  /// Reads bytes from their source without storing them. ESTALE if it has changed or is gone.
  Async<> read_through(const LoadItem& item, ByteSpan into);

  /// Stores and syncs `bytes`, which are those of `items` in order, and points the files at them.
  /// It evicts if the buffer is full. `items` must not be empty, and must all belong to one shard.
  Async<> store_loaded(std::span<const LoadItem> items, const SharedBytes& bytes);

  /// How many bytes this member has read from sources.
  [[nodiscard]] uint64_t bytes_read() const { return bytes_read_; }

 private:
  Async<Load::Reply> load(const Load& request);
  /// Is the stores' client::Stores::SourceReader.
  Async<bool> read_for_client(InodeId inode, const metadata::Source& source,
                              const metadata::Mapping& unstaged, ByteSpan into);

  /// Puts the bytes of each item that can be read at the start of `into`, and cuts them off it.
  /// Returns each item's outcome.
  Task<Load::Reply> read_all(std::span<const LoadItem> items, ByteSpan& into);
  Async<> read(const LoadItem& item, ByteSpan into) const;

  fabric::Rpc& rpc_;
  client::Stores& stores_;
  stage::Backing backing_;
  stage::CopyPool& copy_pool_;
  /// Limits the number of concurrent loads, and so their memory.
  Semaphore loads_;
  uint64_t bytes_read_ = 0;
};

}  // namespace cistern::lazy

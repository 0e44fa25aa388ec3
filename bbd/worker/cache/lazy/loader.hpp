// Reads unstaged bytes from backing storage for any shard, within the site's limits.
#pragma once

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "bbd/worker/client/stores.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::lazy {

class Loader {
 public:
  Loader(const stage::Context& staging, fabric::Rpc& rpc, client::Stores& stores);

  /// Comes before each of the other two.
  Async<> throttle(uint64_t bytes, bool ahead) { return copy_pool_.throttle(bytes, ahead); }
  Async<Load::Reply> assign(NodeId worker, const Load& load) { return rpc_.call(worker, load); }
  Async<Bytes> read_through(const Want& want);

  /// Stores bytes, which are those of the wants in turn, and points the files at them.
  Async<> keep(std::span<const Want> wants, ByteView bytes);

  /// What this worker has read.
  [[nodiscard]] uint64_t bytes_read() const { return bytes_read_; }

 private:
  Async<Load::Reply> load(const Load& request);

  Task<Load::Reply> read_all(std::span<const Want> wants, Bytes& into);
  Async<> read(const Want& want, ByteSpan into) const;

  fabric::Rpc& rpc_;
  client::Stores& stores_;
  stage::Backing backing_;
  stage::CopyPool& copy_pool_;
  /// Bounds the memory of loads.
  Semaphore loads_;
  uint64_t bytes_read_ = 0;
};

}  // namespace cistern::lazy

// Reads unstaged bytes from backing storage for any shard, within the site's limits.
#pragma once

#include "bbd/fs/stores.hpp"
#include "bbd/lazy/protocol.hpp"
#include "stage/transfer.hpp"

namespace cistern::lazy {

class Loader {
 public:
  Loader(const stage::Context& staging, fabric::Rpc& rpc, fs::Stores& stores);

  /// Comes before each of the other two.
  Async<> pay(uint64_t bytes, bool ahead) { return crew_.pay(bytes, ahead); }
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
  fs::Stores& stores_;
  stage::Backing backing_;
  stage::Crew& crew_;
  /// Bounds the memory of loads.
  Semaphore turns_;
  uint64_t bytes_read_ = 0;
};

}  // namespace cistern::lazy

// Makes many small files at the cost of one: one append for their bytes, and one journal record.
#pragma once

#include "bbd/fs/stores.hpp"
#include "bbd/meta/protocol.hpp"
#include "stage/tree.hpp"

namespace cistern::fs {

class Planter {
 public:
  Planter(fabric::Rpc& rpc, Stores& stores, Owner owner)
      : rpc_(rpc), stores_(stores), owner_(owner) {}

  /// Makes all of those that have not failed, or none. EEXIST if a name is taken.
  Async<> plant(InodeId directory, std::span<const stage::Cargo> cargoes);
  /// The same, for files whose bytes stay at their sources.
  Async<> plant(InodeId directory, std::span<const stage::Promise> promises, bool cached);
  /// See stage::Tree::bind.
  Async<> bind(const meta::Attributes& inode, const stage::Copy& copy);

  /// What a file that is copied in remembers, so that bytes which it loses can be fetched again.
  [[nodiscard]] std::optional<meta::Source> source_to_keep(const stage::Copy& copy) const;

 private:
  fabric::Rpc& rpc_;
  Stores& stores_;
  Owner owner_;
};

}  // namespace cistern::fs

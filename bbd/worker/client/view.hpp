// The file system, as one client sees it.
#pragma once

#include "bbd/worker/client/contents.hpp"
#include "bbd/worker/client/names.hpp"

namespace cistern::client {

struct View {
  /// Of writes that their shard has not heard of. What they replace still takes room.
  static constexpr uint64_t kMaxBatchBytes = 64 * kMiB;

  /// `protection` is that of the job's files, and `capacity_bytes` one store's.
  View(Clock& clock, fabric::Rpc& rpc, Stores& stores, Protection protection,
       uint64_t capacity_bytes)
      : client(clock, rpc, std::min(capacity_bytes / 16, kMaxBatchBytes)),
        names(client, protection),
        contents(clock, client, stores) {}

  MetadataClient client;
  Names names;
  Contents contents;
};

}  // namespace cistern::client

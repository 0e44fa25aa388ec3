// One client of the buffer's file system: its namespace and data operations, over
// one metadata client.
#pragma once

#include "bbd/worker/client/contents.hpp"
#include "bbd/worker/client/names.hpp"

namespace cistern::client {

/// A ClientLayer has two, and so has an external client. One is for the mount and takes leases, and
/// the other is for the worker's own work.
struct View {
  /// The largest batch of writes that a file's shard has not been told of. It is limited because
  /// the bytes that those writes replace take room until then.
  static constexpr uint64_t kMaxBatchBytes = 64 * kMiB;

  /// `protection` is what the job has chosen for its files. `capacity_bytes` is the capacity
  /// of one store.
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

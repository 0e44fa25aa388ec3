// Applies existing= and CopyOptions::keeps_newer when an upload's key may already have an object.
// It is S3's counterpart of stage/placement.hpp, and uses conditional writes where that renames.
#pragma once

#include "stage/receiver.hpp"
#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// Makes the request that puts the new object under its key, with the given headers as its
/// conditions. ESTALE if they do not hold.
using Commit = std::function<Async<>(const Fields&)>;

/// A new object that is ready to be put under its key.
struct PendingObject {
  const Copy& copy;
  /// Each part's ETag, which is its MD5 unless the server encrypts with a key service.
  std::span<const std::string> etags;
  uint64_t part_bytes = 0;
  Commit commit;
};

/// Fails with EALREADY if the object at the destination is newer than the source. Otherwise returns
/// the conditional headers under which a write replaces only what was checked.
Async<Fields> check_not_newer(Client& client, const Copy& copy);
/// Calls `commit` to replace whatever has the key. With `keeps_newer` it fails with EALREADY if
/// that is newer, though it writes unconditionally after 16 lost races, or if the server refuses
/// conditions.
Async<> replace_object(Client& client, const Copy& copy, bool keeps_newer, Commit commit);

/// Commits an object under options that do not replace, as stage::rename_into_place does: an
/// existing object with other contents is backed up, or the call fails. An object that another job
/// puts there at the same moment is safe only if the server honours conditional writes.
Async<> place_keeping_existing(Client& client, const PendingObject& pending,
                               const CopyOptions& options);

}  // namespace cistern::stage::s3

// Decides what happens when an upload's key already has an object, by existing= and
// CopyOptions::keeps_newer.
//
// stage/placement.hpp does the same for a file system, with a lock and renames. S3 has neither, so
// this looks at the existing object, and then writes on the condition that it has not changed.
#pragma once

#include "stage/receiver.hpp"
#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// Makes the request that puts the new object under its key, with the given headers as its
/// conditions. ESTALE if they do not hold.
using Commit = std::function<Async<>(const Fields&)>;

/// A new object that is ready to be put under its key. The caller keeps `copy` and `etags` alive.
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
/// Calls `commit` to replace the object that has the key. With `keeps_newer`, it fails with
/// EALREADY if that object is newer than the source.
///
/// A newer object can still be lost if it arrives between the check and an unconditional write. The
/// write is unconditional if the server refuses conditions, or after other writers have changed the
/// object under 16 attempts in a row.
Async<> replace_object(Client& client, const Copy& copy, bool keeps_newer, Commit commit);

/// Puts an object under its key for existing=backup or existing=fail. If an object with other
/// contents has the key, the first backs it up, and the second fails. An object that another job
/// puts there at the same moment is safe only if the server honours conditional writes.
Async<> place_keeping_existing(Client& client, const PendingObject& pending,
                               const CopyOptions& options);

}  // namespace cistern::stage::s3

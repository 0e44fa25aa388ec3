// Does what was asked with an object that has a new one's key already.
#pragma once

#include "stage/receiver.hpp"
#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// Gives an object its key, under the conditions in these headers. ESTALE if they do not hold.
using Commit = std::function<Async<>(const Fields&)>;

/// An object that is ready to be given its key.
struct Newcomer {
  const Copy& copy;
  /// Each part's ETag, which is its MD5 unless the server encrypts with a key service.
  std::span<const std::string> etags;
  uint64_t part_bytes = 0;
  Commit commit;
};

/// Fails as CopyOptions::keeps_newer says, or returns the conditions under which that still holds.
Async<Fields> check_not_newer(Client& client, const Copy& copy);
Async<> replace_object(Client& client, const Copy& copy, bool keeps_newer, Commit commit);

/// As stage::place does, for terms that do not replace. Only where the server honours conditional
/// writes does it lose nothing that another job puts there at the same moment.
Async<> place_with_care(Client& client, const Newcomer& newcomer, const CopyOptions& options);

}  // namespace cistern::stage::s3

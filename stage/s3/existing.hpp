// Does what was asked with an object that has a new one's key already.
#pragma once

#include "stage/receiver.hpp"
#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// An object that is ready to be given its key.
struct Newcomer {
  const Copy& copy;
  /// Each part's ETag, which is its MD5 unless the server encrypts with a key service.
  std::span<const std::string> etags;
  uint64_t part_bytes = 0;
  /// Gives it the key, under the conditions in these headers.
  std::function<Async<>(const Fields&)> commit;
};

/// Fails as Terms::keeps_newer says.
Async<> check_not_newer(Client& client, const Copy& copy, const Terms& terms);

/// As stage::place does, for terms that do not replace. Only where the server honours conditional
/// writes does it lose nothing that another job puts there at the same moment.
Async<> place_with_care(Client& client, const Newcomer& newcomer, const Terms& terms);

}  // namespace cistern::stage::s3

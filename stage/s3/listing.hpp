// Lists the keys under an S3 prefix as if it were a directory.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// With kNames, a listing makes no extra requests for files' times and modes.
enum class Detail : uint8_t { kNames, kAttributes };

/// Starts a listing. A key that cannot be a file's name gives an entry with an error. A missing
/// prefix is an empty directory.
std::unique_ptr<Listing> open_listing(Client& client, const Location& directory, Detail detail);

/// True if any key starts with the directory's prefix. That includes the directory's marker: an
/// empty object whose key is the prefix itself.
Async<bool> has_keys(Client& client, const Location& directory);

/// Returns the attributes that every prefix is given: mode 0755, and the present time.
Info directory_info(const Client& client);

}  // namespace cistern::stage::s3

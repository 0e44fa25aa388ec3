// Reads a prefix as a directory.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// With kNames, no file's time and mode are asked for.
enum class Detail : uint8_t { kNames, kAttributes };

/// A key that no file can stand for is an entry with an error. A missing prefix is empty.
std::unique_ptr<Listing> open_listing(Client& client, const Location& directory, Detail detail);

/// Whether any key starts with the directory's prefix, its own marker included.
Async<bool> has_keys(Client& client, const Location& directory);

Info directory_info(const Client& client);

}  // namespace cistern::stage::s3

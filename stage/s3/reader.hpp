// Reads one version of an object, and fails as soon as the server has another.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// Reads that follow each other are one request, which goes as far as `end`.
std::unique_ptr<File> open_object(Client& client, const Location& path, const Info& info,
                                  uint64_t end);

/// Also gives the cargo the time and mode that a listing does not tell.
Task<> load_object(Client& client, Payload& payload);

}  // namespace cistern::stage::s3

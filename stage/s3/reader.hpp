// Reads one version of an S3 object. A read fails with ESTALE as soon as the server has another.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// Opens the version of an object that `info` describes. Sequential reads share one request, which
/// asks for the bytes up to the offset `end`.
std::unique_ptr<File> open_object(Client& client, const Location& path, const Info& info,
                                  uint64_t end);

/// Reads a small object into a payload that has not failed, and sets its outcome. It also fills in
/// the time and mode, which a listing does not give.
Task<> load_object(Client& client, Payload& payload);

}  // namespace cistern::stage::s3

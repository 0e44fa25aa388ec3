// The calls on one multipart upload.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// As near to `wanted` as S3 allows for an object of this size.
uint64_t part_bytes_for(uint64_t size, uint64_t wanted);

struct Upload {
  Location path;
  std::string id;

  static Async<Upload> begin(Client& client, const Location& path, const Fields& metadata);

  /// It has yet to be given its bytes. Parts count from 0 here.
  [[nodiscard]] Request request_for_part(uint32_t index) const;
  /// Fills in the ETag of each part that the server has whole.
  Async<> list_parts(Client& client, uint64_t size, uint64_t part_bytes,
                     std::span<std::string> etags) const;
  Async<> complete(Client& client, std::span<const std::string> etags,
                   const Fields& conditions) const;
  /// One that has ended is already aborted.
  Async<> abort(Client& client) const;
};

/// Within the server, and with its metadata. ESTALE if `from` no longer has these headers' ETag.
Async<> copy_object(Client& client, const Location& from, const Fields& headers, const Location& to,
                    uint64_t part_bytes);

}  // namespace cistern::stage::s3

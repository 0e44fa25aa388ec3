// The S3 requests for multipart uploads, and for copying an object within the server.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// Returns `wanted`, raised if need be to S3's limits for an object of this size: at least 5 MiB in
/// a part, and at most 10,000 parts.
uint64_t part_bytes_for(uint64_t size, uint64_t wanted);

/// Identifies a multipart upload that the server has started.
struct Upload {
  Location path;
  std::string id;

  static Async<Upload> begin(Client& client, const Location& path, const Fields& metadata);

  /// Returns the request that uploads a part, to which the caller adds the body. `index` counts
  /// from 0, though S3 counts from 1.
  [[nodiscard]] Request request_for_part(uint32_t index) const;
  /// Fills in the ETag of each part that the server has whole.
  Async<> list_parts(Client& client, uint64_t size, uint64_t part_bytes,
                     std::span<std::string> etags) const;
  /// Joins the parts into the object. ESTALE if the headers in `conditions` do not hold.
  Async<> complete(Client& client, std::span<const std::string> etags,
                   const Fields& conditions) const;
  /// Discards the upload and its parts. It is no error if the upload has already ended.
  Async<> abort(Client& client) const;
};

/// Copies an object and its metadata within the server. `headers` are those that find_object gave
/// for `from`. ESTALE if it no longer has their ETag.
Async<> copy_object(Client& client, const Location& from, const Fields& headers, const Location& to,
                    uint64_t part_bytes);

}  // namespace cistern::stage::s3

// The plain calls on one object, and a file's attributes as its metadata.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// Its headers. ENOENT for a path that can only be a prefix, and for a directory's marker.
Async<Fields> find_object(Client& client, const Location& path);
/// One that is small.
Async<Reply> get_object(Client& client, const Location& path);
Async<> put_object(Client& client, const Location& path, ByteView contents, const Fields& headers);
/// A missing one is already removed.
Async<> remove_object(Client& client, const Location& path);

/// From the headers of a whole object.
Info info_of(const Fields& headers);
Fields metadata_for(const Info& info);
/// What Info::version holds.
uint64_t version_of(std::string_view etag);

/// 0 for what is none.
uint64_t number_in(std::string_view text);
/// Seconds since 1970, from a header's date. 0 for what is none.
int64_t seconds_of(const std::string& date);

}  // namespace cistern::stage::s3

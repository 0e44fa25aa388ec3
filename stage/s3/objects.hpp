// The simple requests on one S3 object, and the conversion between a file's attributes and an
// object's metadata.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// Returns an object's headers. ENOENT if there is no such object, and also for a path that can
/// only be a prefix and for a directory's marker.
Async<Fields> find_object(Client& client, const Location& path);
/// Reads a whole object into memory, so it must be small.
Async<Reply> get_object(Client& client, const Location& path);
Async<> put_object(Client& client, const Location& path, ByteView contents, const Fields& headers);
/// Deletes an object. A missing one is no error.
Async<> remove_object(Client& client, const Location& path);

/// Returns a file's attributes, given the headers of a reply for the whole object.
Info info_of(const Fields& headers);
/// Returns the headers that store a file's times and mode with an object.
Fields metadata_for(const Info& info);
/// Returns the Info::version of an object with this ETag.
uint64_t version_of(std::string_view etag);

/// Parses a decimal number. Returns 0 if `text` does not start with one.
uint64_t number_in(std::string_view text);
/// Parses a header's date into seconds since 1970. Returns 0 if it is not a date.
int64_t seconds_of(const std::string& date);

}  // namespace cistern::stage::s3

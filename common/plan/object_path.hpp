// Converts between locations and the objects, or prefixes, of an S3 bucket.
//
// A location is "s3://BUCKET/NAME/NAME", and with a final slash it can only be a prefix. Between
// two slashes a key may have nothing, "." or "..", none of which can name a file. Such a name is
// escaped by appending "%s3", and so is a name that already looks like an escaped one. Locations
// and keys then match one to one, and no key can lead out of the directory that it is copied to.
#pragma once

#include "common/base/result.hpp"
#include "common/plan/location.hpp"

namespace cistern {

/// An object or a prefix as S3 names it, without escapes.
struct Object {
  std::string bucket;
  std::string key{};
};

/// Returns the location for "s3://BUCKET/KEY" as a user writes it. EINVAL if the bucket's name is
/// invalid or the key is too long.
Result<Location> read_object_path(std::string_view written);
/// Like read_object_path(), but drops a final slash, for a directory that names will be joined to.
Result<Location> read_object_directory(std::string_view written);

/// Returns the bucket and the key of a location, which must be in an object store.
Object object_at(const Location& path);
/// Returns the file name for what a key has between two slashes, escaped if need be.
std::string name_for_key(std::string_view piece);

}  // namespace cistern

// How a path names an object, or a prefix, in an S3 bucket.
//
// A path is "s3://BUCKET/NAME/NAME", and with a final slash it can only be a prefix. Between two
// slashes a key may have nothing, "." or "..", which no file can be named. Such a name has "%s3"
// added, and so has one that would read as the result. Paths and keys then match one to one, and a
// path can be joined to any other without leading out of it.
#pragma once

#include "common/base/result.hpp"
#include "common/plan/location.hpp"

namespace cistern {

struct Object {
  std::string bucket;
  std::string key{};
};

/// The path for "s3://BUCKET/KEY" as a user writes it.
Result<Location> read_object_path(std::string_view written);
/// The same for a directory that names are joined to, without its final slash.
Result<Location> read_object_directory(std::string_view written);

Object object_at(const Location& path);
/// The name for what a key has between two slashes.
std::string name_for_key(std::string_view piece);

}  // namespace cistern

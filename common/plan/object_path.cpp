#include "common/plan/object_path.hpp"

#include <algorithm>
#include <cctype>

#include "common/base/text.hpp"

namespace cistern {
namespace {

constexpr std::string_view kEscape = "%s3";
constexpr size_t kMaxBucketBytes = 255;
constexpr size_t kMaxKeyBytes = 1024;

bool needs_escape(std::string_view name) {
  while (name.ends_with(kEscape)) name.remove_suffix(kEscape.size());
  return name.empty() || name == "." || name == "..";
}

/// Old buckets have capitals and underscores. '%' is allowed since "%j" is unexpanded before
/// submission.
bool is_bucket(std::string_view name) {
  return !needs_escape(name) && name.size() <= kMaxBucketBytes &&
         std::ranges::all_of(name, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == '%';
         });
}

}  // namespace

std::string name_for_key(std::string_view piece) {
  return fmt::format("{}{}", piece, needs_escape(piece) ? kEscape : "");
}

Result<Location> read_object_path(std::string_view written) {
  const Location address = Location::parse(std::string(written));
  const std::string rest = address.in_object_store() ? address.bucket_and_names() : "";
  const std::vector<std::string_view> pieces = split(rest, '/');
  // The message does not quote the text, since that may hold a password.
  if (!is_bucket(pieces.front())) {
    return fail(EINVAL,
                "write s3://BUCKET/KEY, where BUCKET has letters, digits, '.', '-' and '_'; the "
                "endpoint and credentials belong in ~/.aws");
  }
  if (rest.size() > pieces.front().size() + 1 + kMaxKeyBytes)
    return fail(EINVAL, "a key in S3 has at most {} bytes; shorten it", kMaxKeyBytes);
  std::string path(pieces.front());
  for (const std::string_view& piece : std::span(pieces).subspan(1))
    path += "/" + (piece.empty() && &piece == &pieces.back() ? "" : name_for_key(piece));
  return Location::object_store(path);
}

Result<Location> read_object_directory(std::string_view written) {
  TRY_LET(path, read_object_path(written));
  return path.has_final_slash() ? parent_of(path) : path;
}

Object object_at(const Location& path) {
  const std::string rest = path.bucket_and_names();
  const std::vector<std::string_view> names = split(rest, '/');
  std::vector<std::string> pieces;
  for (std::string_view name : std::span(names).subspan(1)) {
    if (needs_escape(name) && name.ends_with(kEscape)) name.remove_suffix(kEscape.size());
    pieces.emplace_back(name);
  }
  return {std::string(names.front()), join(pieces, "/")};
}

}  // namespace cistern

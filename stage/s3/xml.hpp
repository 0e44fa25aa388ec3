// Parses and writes S3's XML documents. None needs more than two levels below its root.
#pragma once

#include <vector>

#include "stage/s3/http.hpp"

namespace cistern::stage::s3 {

struct Document {
  /// The name of the root element. Empty if the text is not XML, or is cut short.
  std::string root{};
  /// The text of each child of the root that has no children, by its name.
  Fields fields{};
  /// The other children of the root, by name and in order. Each is the text of its own children.
  std::map<std::string, std::vector<Fields>> records{};
};

Document parse_document(std::string_view text);

/// Returns the body of the request that completes a multipart upload.
std::string list_of_parts(std::span<const std::string> etags);

}  // namespace cistern::stage::s3

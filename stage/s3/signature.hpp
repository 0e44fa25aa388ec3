// Turns an S3 request into an HTTP message: finds its URL, and signs it (AWS Signature Version 4).
//
// libcurl can sign too, but Debian 12's neither sorts a query nor takes a body that is streamed.
#pragma once

#include <ctime>

#include "common/plan/object_path.hpp"
#include "stage/s3/profile.hpp"

namespace cistern::stage::s3 {

/// The parts of a request that its signature covers.
struct UnsignedRequest {
  std::string method;
  /// If its key is empty, the request is for the bucket itself.
  Object object;
  Fields query{};
  Fields headers{};
  /// The body's hash in hexadecimal. The server checks the body against it.
  std::string body_sha256{};
};

/// Returns the message to send. For an anonymous profile it has no signature.
Message sign(const UnsignedRequest& request, const Profile& profile, std::time_t now);

/// Encodes each character as %XX, except for unreserved ones and those in `kept`.
std::string url_encoded(std::string_view text, std::string_view kept = "");
/// Decodes %XX as an HTML form does, so '+' is a space.
std::string url_decoded(std::string_view text);

}  // namespace cistern::stage::s3

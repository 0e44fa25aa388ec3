#include "stage/s3/signature.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "common/base/text.hpp"
#include "stage/s3/digest.hpp"

namespace cistern::stage::s3 {
namespace {

struct Address {
  std::string scheme;
  std::string host;
  std::string path;
};

/// True if a bucket's name can be part of a host's. One with dots could be, but no wildcard
/// certificate would cover it.
bool fits_in_host(std::string_view bucket) {
  return bucket.size() >= 3 && bucket.size() <= 63 && !bucket.starts_with('-') &&
         !bucket.ends_with('-') &&
         bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
}

Address address_of(const Object& object, const Profile& profile) {
  std::string endpoint = profile.endpoint;
  if (endpoint.empty()) {
    endpoint = fmt::format("https://s3.{}.amazonaws.com{}", profile.region,
                           profile.region.starts_with("cn-") ? ".cn" : "");
  }
  const size_t host = endpoint.find("//") + 2;
  const size_t path = std::min(endpoint.find('/', host), endpoint.size());
  Address address{endpoint.substr(0, host), endpoint.substr(host, path - host),
                  endpoint.substr(path)};
  const bool hosted = profile.addressing == Addressing::kVirtual ||
                      (profile.addressing == Addressing::kAuto && profile.endpoint.empty());
  if (hosted && fits_in_host(object.bucket)) {
    address.host.insert(0, object.bucket + ".");
  } else {
    address.path += "/" + url_encoded(object.bucket);
  }
  if (!object.key.empty() || address.path.empty())
    address.path += "/" + url_encoded(object.key, "/");
  return address;
}

std::string timestamp(std::time_t now) {
  std::tm parts{};
  ::gmtime_r(&now, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", &parts)};
}

/// `target` is the method, path and query, a line each.
std::string authorization(const std::string& target, const Fields& headers,
                          const Profile& profile) {
  std::string lines;
  std::vector<std::string> names;
  for (const auto& [name, value] : headers) {
    lines += fmt::format("{}:{}\n", name, value);
    names.push_back(name);
  }
  const std::string canonical = fmt::format("{}\n{}\n{}\n{}", target, lines, join(names, ";"),
                                            headers.at("x-amz-content-sha256"));
  const std::string& time = headers.at("x-amz-date");
  const std::string scope = fmt::format("{}/{}/s3/aws4_request", time.substr(0, 8), profile.region);
  std::string key = "AWS4" + profile.credentials.secret;
  for (const std::string_view step : split(scope, '/')) key = hmac(key, step);
  const std::string string_to_sign = fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope,
                                                 hash_of(Hash::kSha256, bytes_of(canonical)));
  return fmt::format("AWS4-HMAC-SHA256 Credential={}/{},SignedHeaders={},Signature={}",
                     profile.credentials.key_id, scope, join(names, ";"),
                     hexadecimal(hmac(key, string_to_sign)));
}

}  // namespace

Message sign(const UnsignedRequest& request, const Profile& profile, std::time_t now) {
  const Address address = address_of(request.object, profile);
  std::string query;
  for (const auto& [name, value] : request.query)
    query += fmt::format("{}{}={}", query.empty() ? "" : "&", name, url_encoded(value));
  Message message{.method = request.method,
                  .url = fmt::format("{}{}{}{}{}", address.scheme, address.host, address.path,
                                     query.empty() ? "" : "?", query),
                  .headers = request.headers,
                  .timeout = profile.timeout,
                  .ca_bundle = profile.ca_bundle};
  Fields& headers = message.headers;
  headers["host"] = address.host;
  headers["x-amz-content-sha256"] = request.body_sha256;
  if (profile.anonymous) return message;
  headers["x-amz-date"] = timestamp(now);
  if (!profile.credentials.token.empty())
    headers["x-amz-security-token"] = profile.credentials.token;
  std::string proof = authorization(fmt::format("{}\n{}\n{}", request.method, address.path, query),
                                    headers, profile);
  headers["authorization"] = std::move(proof);
  return message;
}

std::string url_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || c == '-' || c == '.' || c == '_' || c == '~' ||
        kept.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

std::string url_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    unsigned char byte = 0;
    if (text[at] == '%' && digits.size() == 2 &&
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end()) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at] == '+' ? ' ' : text[at];
    }
  }
  return decoded;
}

}  // namespace cistern::stage::s3

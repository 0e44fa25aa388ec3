// The hashes that S3 needs, from OpenSSL, which uses the processor's instructions for them.
#pragma once

#include <memory>
#include <string>

#include "common/base/bytes.hpp"

struct evp_md_ctx_st;

namespace cistern::stage::s3 {

enum class Hash : uint8_t { kSha256, kMd5 };

/// Hashes bytes that come in several steps.
class Hasher {
 public:
  explicit Hasher(Hash hash);

  void add(ByteView bytes);
  /// Returns the hash in hexadecimal. Empty where the system forbids the hash, as FIPS does MD5.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// Returns the hash of `bytes`, as Hasher::finish does.
std::string hash_of(Hash hash, ByteView bytes);
/// Returns the HMAC-SHA256 of `text`, as raw bytes.
std::string hmac(std::string_view key, std::string_view text);
std::string hexadecimal(std::string_view bytes);

}  // namespace cistern::stage::s3

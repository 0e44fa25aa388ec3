// The hashes that S3 goes by, from OpenSSL, which uses the processor's instructions for them.
#pragma once

#include <memory>
#include <string>

#include "common/base/bytes.hpp"

struct evp_md_ctx_st;

namespace cistern::stage::s3 {

enum class Hash : uint8_t { kSha256, kMd5 };

class Hasher {
 public:
  explicit Hasher(Hash hash);

  void add(ByteView bytes);
  /// In hexadecimal. Empty where the system forbids the hash, as FIPS does MD5.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string hash_of(Hash hash, ByteView bytes);
/// With SHA-256, and as bytes.
std::string hmac(std::string_view key, std::string_view text);
std::string hexadecimal(std::string_view bytes);

}  // namespace cistern::stage::s3

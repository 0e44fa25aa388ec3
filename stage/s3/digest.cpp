#include "stage/s3/digest.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>

namespace cistern::stage::s3 {

Hasher::Hasher(Hash hash) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* method = hash == Hash::kMd5 ? EVP_md5() : EVP_sha256();
  if (context_ && EVP_DigestInit_ex(context_.get(), method, nullptr) != 1) context_.reset();
}

void Hasher::add(ByteView bytes) {
  if (context_) EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Hasher::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned length = 0;
  if (context_) EVP_DigestFinal_ex(context_.get(), sum.data(), &length);
  return hexadecimal(text_of(std::as_bytes(std::span(sum).first(length))));
}

std::string hash_of(Hash hash, ByteView bytes) {
  Hasher hasher(hash);
  hasher.add(bytes);
  return hasher.finish();
}

std::string hmac(std::string_view key, std::string_view text) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned length = 0;
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), sum.data(), &length);
  return std::string(text_of(std::as_bytes(std::span(sum).first(length))));
}

std::string hexadecimal(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(c));
  return text;
}

}  // namespace cistern::stage::s3

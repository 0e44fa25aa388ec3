// A user's endpoint and credentials, from where the AWS tools keep them. docs/s3.md lists the keys.
#pragma once

#include "stage/s3/http.hpp"

namespace cistern::stage::s3 {

struct Credentials {
  std::string key_id{};
  std::string secret{};
  std::string token{};
};

enum class Addressing : uint8_t { kAuto, kPath, kVirtual };

struct Profile {
  /// With no key if the user has given none.
  Credentials credentials{};
  bool anonymous = false;
  /// "https://HOST:PORT" and perhaps a path, with no final slash. Empty for AWS.
  std::string endpoint{};
  std::string region = "us-east-1";
  std::string ca_bundle{};
  Addressing addressing = Addressing::kAuto;
  uint32_t attempts = 10;
  Duration timeout = 30s;
};

struct Whereabouts {
  std::string home;
  /// What a relative path starts from.
  std::string directory;
  /// The user's own AWS_ variables.
  Fields variables{};
};

/// It blocks. No error quotes a value.
Result<Profile> read_profile(const Whereabouts& user);

/// It becomes part of a host's name.
bool is_region(std::string_view text);

}  // namespace cistern::stage::s3

// Reads a user's S3 endpoint and credentials from the files and variables in which the AWS tools
// keep them. docs/s3.md lists the keys.
#pragma once

#include "stage/s3/http.hpp"

namespace cistern::stage::s3 {

struct Credentials {
  std::string key_id{};
  std::string secret{};
  std::string token{};
};

/// Whether a URL has the bucket in its path or, with kVirtual, in its host's name. kAuto is virtual
/// for AWS itself, and by path for any other endpoint.
enum class Addressing : uint8_t { kAuto, kPath, kVirtual };

struct Profile {
  /// Its `key_id` is empty if the user has given no credentials.
  Credentials credentials{};
  /// If true, requests are not signed.
  bool anonymous = false;
  /// "https://HOST:PORT" and perhaps a path, with no final slash. Empty for AWS.
  std::string endpoint{};
  std::string region = "us-east-1";
  std::string ca_bundle{};
  Addressing addressing = Addressing::kAuto;
  /// The most times that a request is tried.
  uint32_t attempts = 10;
  Duration timeout = 30s;
};

/// The parts of a user's environment that say where the profile is found.
struct UserEnvironment {
  std::string home;
  /// The directory from which a relative path starts.
  std::string directory;
  /// The user's own AWS_ variables.
  Fields variables{};
};

/// Reads the user's profile. Blocks. No error quotes a value, since that might be a secret.
Result<Profile> read_profile(const UserEnvironment& user);

/// True if `text` is safe to use as a region, which becomes part of a host's name.
bool is_region(std::string_view text);

}  // namespace cistern::stage::s3

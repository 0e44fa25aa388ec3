// Holds the settings that a user wrote for SCR or VELOC while a layer reads them. Each take call
// removes its setting, so those that are left can be reported as ignored.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/base/result.hpp"

namespace cistern::ckpt::compat {

class Parameters {
 public:
  /// Sets a key or, if `value` is empty, unsets it.
  void set(const std::string& key, const std::string& value);

  [[nodiscard]] std::optional<std::string> peek(const std::string& key) const;
  std::optional<std::string> take(const std::string& key);
  Result<uint32_t> take_count(const std::string& key, uint32_t otherwise);
  /// Takes a decimal number, which must not be negative. Returns 0 if the key is not set.
  Result<double> take_number(const std::string& key);
  /// Takes the key only if its value, in lower case, is `value`. Returns whether it did.
  bool take_if(const std::string& key, std::string_view value);

  /// Prints one warning that lists the settings that were not taken.
  void warn_of_unused(std::string_view library) const;

 private:
  std::map<std::string, std::string> values_;
};

/// Returns the environment variables that start with `prefix` and are not empty, by their full
/// names.
std::map<std::string, std::string> variables_starting_with(std::string_view prefix);

/// Returns the value of the setting `key` as an absolute path with no "." or ".." and no slash at
/// its end. Fails with EINVAL for a path in S3.
Result<std::string> read_directory(std::string_view key, const std::string& written);

}  // namespace cistern::ckpt::compat

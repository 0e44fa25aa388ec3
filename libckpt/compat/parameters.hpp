// The settings that a user wrote for SCR or VELOC. What no one takes is reported as ignored.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/base/result.hpp"

namespace cistern::ckpt::compat {

class Parameters {
 public:
  /// An empty value unsets it.
  void set(const std::string& key, const std::string& value);

  [[nodiscard]] std::optional<std::string> peek(const std::string& key) const;
  std::optional<std::string> take(const std::string& key);
  Result<uint32_t> take_count(const std::string& key, uint32_t otherwise);
  /// Not negative.
  Result<double> take_number(const std::string& key);
  /// Takes it only if it has this value, in any case.
  bool take_if(const std::string& key, std::string_view value);

  void warn_of_the_rest(std::string_view library) const;

 private:
  std::map<std::string, std::string> values_;
};

/// By their full names.
std::map<std::string, std::string> variables_starting_with(std::string_view prefix);

/// A directory on a file system, as an absolute path with no "." or ".." and no slash at its end.
Result<std::string> read_directory(std::string_view key, const std::string& written);

}  // namespace cistern::ckpt::compat

// Checks a directive's settings against the keys that its verb takes.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/plan/directive.hpp"

namespace cistern {

/// Describes one key that a verb takes.
struct KeyRule {
  std::string_view name;
  /// The values allowed, separated by '|'. Empty if the key takes any.
  std::string_view choices{};
  /// True if the key may be given several times. Its values are then joined by commas.
  bool repeats = false;
};

/// A directive's settings, once they have been checked. Each key is known and has one value. If the
/// key has choices, that value is one of them, in lower case.
class Settings {
 public:
  /// EINVAL for an unknown key, a value that is not allowed, or a key that is wrongly repeated.
  static Result<Settings> check(std::span<const Setting> written, std::span<const KeyRule> rules);

  /// Returns a key's value, or nothing if it was not given.
  [[nodiscard]] std::optional<std::string> find(const std::string& key) const;
  /// Returns a key's value. EINVAL if it was not given.
  [[nodiscard]] Result<std::string> require(const std::string& key) const;
  /// True if the key was given with exactly this value.
  [[nodiscard]] bool is(const std::string& key, std::string_view choice) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace cistern

#include "common/plan/settings.hpp"

#include <algorithm>

#include "common/base/text.hpp"

namespace cistern {
namespace {

bool is_among(std::string_view value, std::string_view choices) {
  return std::ranges::count(split(choices, '|'), value) > 0;
}

Result<std::string> checked_value(const KeyRule& rule, const std::string& written) {
  if (rule.choices.empty()) return written;
  std::string value = lowercase(written);
  if (is_among(value, rule.choices)) return value;
  return fail(EINVAL, "{}= cannot be {}; {}", rule.name, quote(written),
              suggest(value, split(rule.choices, '|')));
}

}  // namespace

Result<Settings> Settings::check(std::span<const Setting> written, std::span<const KeyRule> rules) {
  Settings settings;
  for (const Setting& setting : written) {
    const std::string key = setting.key == "access" ? "access_mode" : setting.key;
    const auto rule = std::ranges::find(rules, key, &KeyRule::name);
    if (rule == rules.end()) {
      std::vector<std::string_view> names;
      for (const KeyRule& known : rules) names.push_back(known.name);
      return fail(EINVAL, "unknown key {}; {}", quote(setting.key), suggest(setting.key, names));
    }
    TRY_LET(value, checked_value(*rule, setting.value));
    const auto [entry, first] = settings.values_.emplace(key, value);
    if (!first && !rule->repeats) return fail(EINVAL, "{}= is given twice; keep one", key);
    if (!first) entry->second += "," + value;
  }
  return settings;
}

std::optional<std::string> Settings::find(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return {};
  return found->second;
}

Result<std::string> Settings::require(const std::string& key) const {
  if (auto value = find(key)) return std::move(*value);
  return fail(EINVAL, "{}= is missing; add it", key);
}

bool Settings::is(const std::string& key, std::string_view choice) const {
  return find(key) == choice;
}

}  // namespace cistern

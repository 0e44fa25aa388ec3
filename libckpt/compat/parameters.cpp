#include "libckpt/compat/parameters.hpp"

#include <unistd.h>

#include <charconv>
#include <filesystem>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/posix.hpp"
#include "libckpt/base/paths.hpp"
#include "libckpt/base/warning.hpp"

namespace cistern::ckpt::compat {

void Parameters::set(const std::string& key, const std::string& value) {
  values_[key] = value;
  if (value.empty()) values_.erase(key);
}

std::optional<std::string> Parameters::peek(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  return found->second;
}

std::optional<std::string> Parameters::take(const std::string& key) {
  std::optional<std::string> value = peek(key);
  values_.erase(key);
  return value;
}

Result<uint32_t> Parameters::take_count(const std::string& key, uint32_t otherwise) {
  const auto written = take(key);
  if (!written) return otherwise;
  const Result<uint32_t> count = parse_count(*written);
  return count ? count : count.error().within(key);
}

Result<double> Parameters::take_number(const std::string& key) {
  const std::string written = take(key).value_or("0");
  const char* last = std::to_address(written.end());
  double number = 0;
  const auto [end, error] = std::from_chars(written.data(), last, number);
  if (error == std::errc{} && end == last && number >= 0) return number;
  return fail(EINVAL, "{} cannot be {}; write a number, as in 2.5", key, quote(written));
}

bool Parameters::take_if(const std::string& key, std::string_view value) {
  return lowercase(peek(key).value_or("")) == value && take(key);
}

void Parameters::warn_of_unused(std::string_view library) const {
  std::vector<std::string> keys;
  keys.reserve(values_.size());
  for (const auto& entry : values_) keys.push_back(entry.first);
  if (keys.empty()) return;
  warn(fmt::format("Cistern's {} ignores these settings: {}", library, join(keys, ", ")));
}

std::map<std::string, std::string> variables_starting_with(std::string_view prefix) {
  std::map<std::string, std::string> variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (text.starts_with(prefix) && equals < text.size() - 1)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

Result<std::string> read_directory(std::string_view key, const std::string& written) {
  if (Location::parse(written).in_object_store()) {
    return fail(EINVAL, "{} cannot be {}; name a directory on a file system", key, quote(written));
  }
  return absolute_path(std::filesystem::path(absolute_path(written)).lexically_normal());
}

}  // namespace cistern::ckpt::compat

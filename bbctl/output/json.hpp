// Helpers for the output of --json.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <optional>

namespace cistern::bbctl {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Formats a document. The text is all ASCII, so that no name can put a control character on a
/// terminal. Bytes that are not UTF-8, which a path may hold, become U+FFFD.
inline std::string json_text(const Json& document) {
  return document.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

inline void print_json(const Json& document) { fmt::print("{}", json_text(document)); }

}  // namespace cistern::bbctl

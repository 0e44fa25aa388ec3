#include "libckpt/compat/scr/config.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "libckpt/base/paths.hpp"
#include "libckpt/base/warning.hpp"

namespace cistern::ckpt::compat::scr {
namespace {

using Table = Config::Table;

/// SCR's own default for SCR_FLUSH, which applies when it uses its cache.
constexpr uint32_t kCachedFlushInterval = 10;

struct KeyValue {
  std::string key;
  /// Empty if the caller asks for the key's value.
  std::optional<std::string> value{};
};

std::string_view cut(std::string_view& text, size_t length) {
  const std::string_view piece = text.substr(0, length);
  text = trim(text.substr(piece.size()));
  return piece;
}

/// Replaces $NAME and ${NAME}.
std::string expand(std::string_view text) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string expanded;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool braced = text.substr(at, 2) == "${";
    const std::string_view rest = text.substr(at + (braced ? 2 : 1));
    const std::string name(rest.begin(), std::ranges::find_if_not(rest, in_name));
    if (text[at] != '$' || name.empty() || (braced && !rest.substr(name.size()).starts_with('}'))) {
      expanded += text[at];
    } else {
      expanded += environment_variable(name.c_str());
      at += name.size() + (braced ? 2 : 0);
    }
  }
  return expanded;
}

Result<std::vector<KeyValue>> parse_pairs(std::string_view line) {
  std::vector<KeyValue> pairs;
  for (std::string_view rest = trim(line); !rest.empty();) {
    std::string key(cut(rest, rest.find_first_of("= \t")));
    for (char& c : key) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (key.empty() || !(rest.empty() || rest.starts_with('=')))
      return fail(EINVAL, "{} is not of the form KEY=VALUE", quote(trim(line)));
    KeyValue& pair = pairs.emplace_back(KeyValue{key});
    if (cut(rest, 1).empty()) break;
    const size_t closing = rest.starts_with('"') ? rest.find('"', 1) : std::string_view::npos;
    pair.value = closing == std::string_view::npos ? cut(rest, rest.find_first_of(" \t"))
                                                   : cut(rest, closing + 1).substr(1, closing - 1);
  }
  return pairs;
}

void assign(Table& table, std::span<const KeyValue> pairs) {
  const std::string value = pairs.front().value.value_or("");
  if (pairs.size() == 1) table.erase(pairs.front().key);
  if (value.empty()) return;
  auto& below = table[pairs.front().key][value];
  for (const KeyValue& pair : pairs.subspan(1)) below[pair.key] = pair.value.value_or("");
}

std::optional<std::string> look_up(const Table& table, std::span<const KeyValue> question) {
  const auto key = table.find(question.front().key);
  if (key == table.end()) return std::nullopt;
  if (question.size() == 1)
    return key->second.size() == 1 ? std::optional(expand(key->second.begin()->first))
                                   : std::nullopt;
  const auto value = key->second.find(question.front().value.value_or(""));
  if (value == key->second.end()) return std::nullopt;
  const auto below = value->second.find(question.back().key);
  if (below == value->second.end() || below->second.empty()) return std::nullopt;
  return expand(below->second);
}

std::string value_of(const Table& table, const std::string& key) {
  return look_up(table, std::vector<KeyValue>{{key}}).value_or("");
}

Result<Table> read_table(const std::string& path) {
  TRY_LET(saved, read_file(path, 16 * kMiB));
  TRY_LET(text, plain_text(saved));
  Table table;
  for (const std::string_view line : split(text, '\n')) {
    TRY_LET(pairs, parse_pairs(line.substr(0, line.find('#'))));
    if (pairs.empty()) continue;
    if (!pairs.back().value) return fail(EINVAL, "{} has no value", quote(pairs.back().key));
    assign(table, pairs);
  }
  return table;
}

void apply_environment(Table& table) {
  for (const auto& [name, value] : variables_starting_with("SCR_")) table[name] = {{value, {}}};
}

Result<std::optional<Protection>> read_copy_type(Parameters& parameters, const Table& table) {
  std::string written = parameters.take("SCR_COPY_TYPE").value_or("");
  if (lowercase(written) == "file") {
    written = look_up(table, std::vector<KeyValue>{{"CKPT", "0"}, {"TYPE"}}).value_or("");
    if (parameters.take("CKPT")) warn("of the CKPT descriptors, only the TYPE of CKPT=0 is used");
  }
  const std::string type = lowercase(written);
  if (type.empty()) return std::optional<Protection>();
  if (type == "single" || type == "local") return std::optional(Protection::kNone);
  if (type == "partner") return std::optional(Protection::kMirror);
  if (type == "rs") warn("the copy type RS is taken as XOR, which survives the loss of one node");
  if (type == "xor" || type == "rs") return std::optional(Protection::kParity);
  return fail(EINVAL, "SCR_COPY_TYPE cannot be {}; use SINGLE, PARTNER, XOR, RS or FILE",
              quote(written));
}

Result<ChannelOptions> read_channel_options(Parameters& parameters, const Table& table) {
  TRY_LET(protection, read_copy_type(parameters, table));
  TRY_LET(kept, parameters.take_count("SCR_PREFIX_SIZE", 0));
  // When it bypasses its cache, SCR writes every checkpoint to the prefix directory.
  TRY_LET(bypass, parameters.take_count("SCR_CACHE_BYPASS", 1));
  TRY_LET(flush, parameters.take_count("SCR_FLUSH", bypass != 0 ? 1 : kCachedFlushInterval));
  return ChannelOptions{"", kept == 0 ? kKeepAll : kept, flush == 0 ? kNeverDue : flush,
                        protection};
}

Result<Timing> read_timing(Parameters& parameters) {
  TRY_LET(calls, parameters.take_count("SCR_CHECKPOINT_INTERVAL", 0));
  TRY_LET(seconds, parameters.take_count("SCR_CHECKPOINT_SECONDS", 0));
  TRY_LET(overhead, parameters.take_number("SCR_CHECKPOINT_OVERHEAD"));
  TRY_LET(halt, parameters.take_count("SCR_HALT_SECONDS", 0));
  TRY_LET(end, parameters.take_count("SCR_END_TIME", 0));
  return Timing{calls, seconds, overhead, halt, end};
}

}  // namespace

Result<std::optional<std::string>> Config::apply(std::string_view text, bool may_set) {
  TRY_LET(pairs, parse_pairs(text));
  if (pairs.empty()) return std::optional<std::string>();
  if (pairs.back().value) {
    if (!may_set) return fail(EINVAL, "{} comes too late; set it before SCR_Init", quote(text));
    assign(from_calls_, pairs);
    return std::optional<std::string>();
  }
  if (pairs.size() > 2) return fail(EINVAL, "{} both sets and asks; make two calls", quote(text));
  TRY_LET(table, merged());
  return look_up(table, pairs);
}

Result<Table> Config::merged() const {
  Table table = from_calls_;
  apply_environment(table);
  const std::string named = value_of(table, "SCR_CONF_FILE");
  const std::string path =
      named.empty() ? (std::filesystem::path(value_of(table, "SCR_PREFIX")) / ".scrconf").string()
                    : named;
  const Result<Table> file = read_table(path);
  if (named.empty() && file.code() == ENOENT) return table;
  if (!file) return file.error().within("the configuration file " + quote(path));
  for (const auto& [key, values] : *file) table[key] = values;
  apply_environment(table);
  return table;
}

Result<Setup> Config::read_setup() const {
  TRY_LET(table, merged());
  Parameters parameters;
  for (const auto& [key, values] : table) parameters.set(key, expand(values.begin()->first));
  if (parameters.take("SCR_ENABLE") == "0") return Setup{.enabled = false};

  TRY_LET(prefix, read_directory("SCR_PREFIX", parameters.take("SCR_PREFIX").value_or(".")));
  TRY_LET(channel_options, read_channel_options(parameters, table));
  TRY_LET(timing, read_timing(parameters));
  TRY_LET(fetches, parameters.take_count("SCR_FETCH", 1));
  TRY_LET(purges, parameters.take_count("SCR_PREFIX_PURGE", 0));
  TRY_LET(exits, parameters.take_count("SCR_HALT_EXIT", 0));
  const std::string real_prefix = absolute_path(resolve_parent(join_path(prefix, ".")));
  channel_options.destination = join_path(real_prefix, ".scr/cistern");
  Setup setup{.prefix = prefix,
              .real_prefix = real_prefix,
              .checkpoints = channel_options,
              .timing = timing,
              .current = parameters.take("SCR_CURRENT").value_or(""),
              .fetches = fetches != 0,
              .purges = purges != 0,
              .exits_on_halt = exits != 0};

  parameters.take("SCR_CONF_FILE");
  // These ask for what always happens.
  for (const char* key : {"SCR_FLUSH_ASYNC", "SCR_FLUSH_ON_RESTART", "SCR_GLOBAL_RESTART",
                          "SCR_CRC_ON_FLUSH", "SCR_CRC_ON_COPY", "SCR_DISTRIBUTE"}) {
    parameters.take_if(key, "1");
  }
  parameters.warn_of_unused("libscr");
  return setup;
}

}  // namespace cistern::ckpt::compat::scr

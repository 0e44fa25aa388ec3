#include "stage/s3/profile.hpp"

#include <fcntl.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/posix.hpp"

namespace cistern::stage::s3 {
namespace {

/// An AWS file's sections, by heading. A key that is indented under another is "outer.inner".
using Sections = std::map<std::string, Fields>;

/// Returns a heading as "profile name", however it is spaced or quoted.
std::string heading_of(std::string_view line) {
  std::string words(trim(line.substr(1, line.find(']') - 1)));
  std::erase_if(words, [](char c) { return c == '"' || c == '\''; });
  const size_t gap = words.find_first_of(" \t");
  if (gap == std::string::npos) return words;
  return fmt::format("{} {}", words.substr(0, gap), trim(std::string_view(words).substr(gap)));
}

std::string_view without_comment(std::string_view value) {
  for (const char* start : {" #", " ;", "\t#", "\t;"}) value = value.substr(0, value.find(start));
  return trim(value);
}

Result<Sections> parse_sections(std::string_view text) {
  Sections sections;
  Fields* section = nullptr;
  std::string outer;
  size_t outer_indent = 0;
  size_t number = 0;
  for (const std::string_view written : split(text, '\n')) {
    ++number;
    const std::string_view line = trim(written);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    if (line.starts_with('[') && line.find(']') != std::string_view::npos) {
      section = &sections[heading_of(line)];
      outer.clear();
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    if (section == nullptr || equals == std::string_view::npos)
      return fail(EINVAL, "line {} is neither a [heading] nor a 'key = value' under one", number);
    const std::string key = lowercase(trim(line.substr(0, equals)));
    const std::string_view value = without_comment(line.substr(equals + 1));
    const size_t indent = written.find_first_not_of(" \t");
    if (!outer.empty() && indent > outer_indent) {
      (*section)[fmt::format("{}.{}", outer, key)] = value;
    } else {
      (*section)[key] = value;
      outer = value.empty() ? key : "";
      outer_indent = indent;
    }
  }
  return sections;
}

std::string path_from(const UserEnvironment& user, const std::string& written) {
  if (written.empty() || written.starts_with('/')) return written;
  if (written.starts_with("~/")) return user.home + written.substr(1);
  return join_path(user.directory, written);
}

/// Returns the first value that is not empty.
std::string first_of(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if_not(values, &std::string::empty);
  return found == values.end() ? "" : *found;
}

Result<Sections> read_sections(const UserEnvironment& user, const char* variable,
                               const char* usual) {
  const std::string path = path_from(user, first_of({value_of(user.variables, variable), usual}));
  const auto file = open_file(path, O_RDONLY | O_NONBLOCK);  // A pipe must not hold us up.
  if (file.code() == ENOENT) return Sections();
  // An ENOENT or EIO would be taken to be about the object.
  if (!file) return Error{ENOKEY, file.error().message};
  auto text = read_all(file->get(), kMiB);
  if (text) text = plain_text(*text);
  auto sections = text ? parse_sections(*text) : text.error();
  if (!sections) return fail(ENOKEY, "{}: {}", quote(path), sections.error().message);
  return sections;
}

/// Returns one profile's keys from both files, and those of its services section.
Result<Fields> read_keys(const UserEnvironment& user) {
  TRY_LET(config, read_sections(user, "AWS_CONFIG_FILE", "~/.aws/config"));
  TRY_LET(secrets, read_sections(user, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"));
  const std::string name = first_of({value_of(user.variables, "AWS_PROFILE"),
                                     value_of(user.variables, "AWS_DEFAULT_PROFILE"), "default"});
  if (name != "default" && !secrets.contains(name) && !config.contains("profile " + name))
    return fail(ENOKEY, "the AWS files have no profile {}; check AWS_PROFILE", quote(name));
  Fields keys = secrets[name];
  if (keys.contains("aws_access_key_id")) keys.try_emplace("aws_session_token");
  keys.merge(config["profile " + name]);
  if (name == "default") keys.merge(config[name]);
  if (const std::string services = value_of(keys, "services"); !services.empty()) {
    if (!config.contains("services " + services))
      return fail(ENOKEY, "the AWS config file lacks [services {}]; add it", printable(services));
    keys.merge(config["services " + services]);
  }
  return keys;
}

bool is_one_word(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

Result<Credentials> credentials_of(const Fields& variables, const Fields& keys) {
  Credentials found{value_of(variables, "AWS_ACCESS_KEY_ID"),
                    value_of(variables, "AWS_SECRET_ACCESS_KEY"),
                    value_of(variables, "AWS_SESSION_TOKEN")};
  if (found.key_id.empty()) {
    found = {value_of(keys, "aws_access_key_id"), value_of(keys, "aws_secret_access_key"),
             value_of(keys, "aws_session_token")};
    for (const std::string key :
         {"role_arn", "credential_process", "sso_session", "sso_start_url"}) {
      if (!keys.contains(key) || (!found.key_id.empty() && key != "role_arn")) continue;
      return fail(ENOKEY,
                  "the AWS profile has {}, which Cistern does not follow; put the keys that 'aws "
                  "configure export-credentials' prints in its place",
                  key);
    }
  }
  if (found.key_id.empty() != found.secret.empty() || !is_one_word(found.key_id + found.token))
    return fail(ENOKEY, "the AWS credentials need a key id and a secret key, each in one word");
  return found;
}

Result<std::string> endpoint_of(const Fields& variables, const Fields& keys) {
  std::string url =
      first_of({value_of(variables, "AWS_ENDPOINT_URL_S3"), value_of(variables, "AWS_ENDPOINT_URL"),
                value_of(keys, "s3.endpoint_url"), value_of(keys, "endpoint_url")});
  if (url.empty()) return url;
  while (url.ends_with('/')) url.pop_back();
  if ((!url.starts_with("http://") && !url.starts_with("https://")) || !is_one_word(url) ||
      url.find_first_of("@?#") != std::string::npos) {
    return fail(ENOKEY, "the AWS endpoint_url must be https://HOST[:PORT], or http://");
  }
  return url;
}

Result<uint32_t> positive(const char* key, const std::string& written, uint32_t otherwise) {
  constexpr uint32_t kMax = 3600;
  const auto count = written.empty() ? otherwise : parse_count(written);
  if (count && *count > 0 && *count <= kMax) return *count;
  return fail(ENOKEY, "{} in the AWS profile must be a number from 1 to {}", key, kMax);
}

}  // namespace

bool is_region(std::string_view text) {
  return !text.empty() && lowercase(text).find_first_not_of(
                              "abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos;
}

Result<Profile> read_profile(const UserEnvironment& user) {
  TRY_LET(keys, read_keys(user));
  const auto setting = [&](const char* variable, const char* key) {
    return first_of({value_of(user.variables, variable), value_of(keys, key)});
  };
  Profile profile{.anonymous = lowercase(value_of(keys, "cistern_anonymous")) == "true"};
  TRY_LET(credentials, profile.anonymous ? Credentials{} : credentials_of(user.variables, keys));
  profile.credentials = credentials;
  TRY_LET(endpoint, endpoint_of(user.variables, keys));
  profile.endpoint = endpoint;
  profile.region = first_of({value_of(user.variables, "AWS_REGION"),
                             setting("AWS_DEFAULT_REGION", "region"), profile.region});
  if (!is_region(profile.region))
    return fail(ENOKEY, "the AWS region must be a name such as eu-west-1");
  profile.ca_bundle = path_from(user, setting("AWS_CA_BUNDLE", "ca_bundle"));

  const std::string style = value_of(keys, "s3.addressing_style");
  if (style == "path") profile.addressing = Addressing::kPath;
  if (style == "virtual") profile.addressing = Addressing::kVirtual;
  TRY_LET(attempts,
          positive("max_attempts", setting("AWS_MAX_ATTEMPTS", "max_attempts"), profile.attempts));
  profile.attempts = attempts;
  TRY_LET(seconds, positive("cistern_stall_seconds", value_of(keys, "cistern_stall_seconds"),
                            static_cast<uint32_t>(profile.timeout / 1s)));
  profile.timeout = seconds * 1s;
  return profile;
}

}  // namespace cistern::stage::s3

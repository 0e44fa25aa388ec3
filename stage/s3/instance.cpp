#include "stage/s3/instance.hpp"

#include <nlohmann/json.hpp>

#include "common/base/text.hpp"

namespace cistern::stage::s3 {
namespace {

Result<std::string> ask_service(Connection& connection, const Message& message) {
  TRY_LET(response, connection.exchange(message));
  if (response.is_success()) return std::move(response.body);
  const bool busy = response.status == 429 || response.status >= 500;
  return fail(busy ? ECOMM : ENOKEY, "it answers HTTP {}", response.status);
}

std::string first_line(std::string_view text) { return printable(trim(split(text, '\n').front())); }

Result<Credentials> ask_for_role(const std::string& endpoint) {
  const auto connection = Connection::create();
  Message message{.method = "PUT",
                  .url = endpoint + "/latest/api/token",
                  .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "60"}},
                  .timeout = 2s};
  TRY_LET(token, ask_service(*connection, message));
  message.method = "GET";
  message.url = endpoint + "/latest/meta-data/iam/security-credentials/";
  message.headers = {{"x-aws-ec2-metadata-token", first_line(token)}};
  TRY_LET(role, ask_service(*connection, message));
  message.url += first_line(role);
  TRY_LET(text, ask_service(*connection, message));

  const auto document = nlohmann::json::parse(text, nullptr, false);
  const auto field = [&](const char* name) {
    const auto found = document.find(name);
    return found != document.end() && found->is_string() ? first_line(found->get<std::string>())
                                                         : "";
  };
  Credentials credentials{field("AccessKeyId"), field("SecretAccessKey"), field("Token")};
  if (credentials.key_id.empty() || credentials.secret.empty())
    return fail(ENOKEY, "its answer has no keys");
  return credentials;
}

}  // namespace

Result<Credentials> fetch_instance_credentials(const std::string& endpoint) {
  auto credentials = ask_for_role(endpoint);
  if (credentials) return credentials;
  return credentials.error().within(
      "~/.aws/credentials has no keys, and the node's metadata service gives none");
}

}  // namespace cistern::stage::s3

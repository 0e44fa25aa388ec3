#include "stage/s3/client.hpp"

#include <unistd.h>

#include "common/base/text.hpp"
#include "common/system/account.hpp"
#include "common/system/posix.hpp"
#include "stage/s3/digest.hpp"
#include "stage/s3/instance.hpp"

namespace cistern::stage::s3 {
namespace {

constexpr size_t kSmallRequests = 16;
/// Threads for the small requests, and for the parts and listings that run beside them.
constexpr unsigned kThreads = kSmallRequests + 8;
constexpr uint64_t kSendBytes = kMiB;
constexpr Duration kFirstDelay = 100ms;
constexpr Duration kLongestDelay = 20s;
/// The profile is read again this often, so that a running job picks up renewed keys.
constexpr Duration kProfileTtl = 1s;
constexpr Duration kInstanceTtl = 1min;

bool is_transient(const Error& error) { return error.code == ECOMM || error.code == ETIMEDOUT; }

/// At a site the process's environment is bbd's, and so root's, and is not used.
Result<UserEnvironment> user_environment(const Setup& setup) {
  UserEnvironment user{.directory = setup.directory};
  if (setup.site.uses_environment) {
    user.home = environment_variable("HOME");
    for (char* const* entry = environ; *entry != nullptr; ++entry) {
      const std::string name(split(*entry, '=').front());
      if (name.starts_with("AWS_")) user.variables[name] = environment_variable(name.c_str());
    }
  }
  if (user.home.empty()) user.home = setup.site.home;
  if (!user.home.empty()) return user;
  const auto account = find_account(::geteuid());
  if (!account) return Error{ENOKEY, account.error().message};
  user.home = account->home;
  return user;
}

int errno_for(int status, const std::string& code) {
  for (const char* transient :
       {"RequestTimeout", "SlowDown", "InternalError", "IncompleteBody", "ExpiredToken",
        "OperationAborted", "XAmzContentSHA256Mismatch", "ConditionalRequestConflict"}) {
    if (code == transient) return ECOMM;
  }
  if (code == "NoSuchBucket") return ENXIO;
  if (status == 404) return ENOENT;
  if (status == 401 || status == 403) return EACCES;
  if (status == 412 || status == 416) return ESTALE;
  const bool busy =
      status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
  return busy || status / 100 == 2 ? ECOMM : EREMOTEIO;
}

/// Hides the credentials and the endpoint's host in an error, since a server may quote the request.
std::string without_secrets(std::string text, const Profile& profile) {
  const std::vector<std::string_view> address = split(profile.endpoint, '/');
  const std::string host(address.size() > 2 ? address[2] : "");
  const Credentials& keys = profile.credentials;
  for (const std::string& secret : {keys.token, keys.secret, keys.key_id, host}) {
    if (secret.empty()) continue;
    for (size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 3))
      text.replace(at, secret.size(), "***");
  }
  return text;
}

Error refusal(int status, const Document& document, const Profile& profile) {
  constexpr size_t kMaxWordsBytes = 300;
  const std::string code = value_of(document.fields, "Code");
  const std::string words =
      code.empty()
          ? ""
          : without_secrets(fmt::format(", {}: {}", code, value_of(document.fields, "Message")),
                            profile);
  const int number = errno_for(status, code);
  return fail(number, "the server answers {}{}{}{}", status,
              printable(words.substr(0, kMaxWordsBytes)),
              code.empty() && status / 100 == 2 ? ", but not as S3 does" : "",
              number == EACCES ? "; check your AWS credentials and what they may do" : "");
}

Result<Response> start_download(Connection& connection, const Message& message) {
  TRY(connection.begin(message));
  TRY_LET(head, connection.await_head());
  return head.is_success() ? std::move(head) : connection.finish();
}

Async<> read_step(const Request& request, uint64_t at, Bytes& bytes) {
  bytes.resize(std::min(request.range.end - at, kSendBytes));
  CO_TRY_LET(length, co_await request.file->read(at, bytes));
  if (length != bytes.size()) co_return fail(EIO, "its source changed while it was read");
  co_return kDone;
}

Task<> run_with_permit(Task<> task, [[maybe_unused]] Semaphore::Permit permit) { co_await task; }

}  // namespace

Error cannot(const Request& request, const Error& error) {
  return error.within(fmt::format("cannot {} {}", request.verb, quote(request.path)));
}

Client::Client(Setup setup)
    : setup_(std::move(setup)),
      small_requests_(setup_.clock, kSmallRequests),
      jitter_(static_cast<uint64_t>(setup_.clock.wall_ns())),
      profile_lock_(setup_.clock, 1) {}

ThreadPool& Client::pool() {
  if (pool_ == nullptr) pool_ = &setup_.make_pool(kThreads);
  return *pool_;
}

void Client::return_connection(std::unique_ptr<Connection> connection) {
  if (!connection) return;
  connection->drop();
  idle_.push_back(std::move(connection));
}

Task<> Client::run_concurrently(std::vector<Task<>> tasks) {
  Gate running(setup_.clock);
  for (Task<>& task : tasks) {
    Semaphore::Permit permit = co_await small_requests_.acquire();
    running.spawn(run_with_permit(std::move(task), std::move(permit)));
  }
  co_await running.join();
}

Async<> Client::back_off(const Error& error, uint32_t failures) {
  if (!is_transient(error)) co_return error;
  if (failures >= profile_.attempts)
    co_return fail(error.code, "{} (tried {} times)", error.message, failures);
  const Duration most = std::min(kFirstDelay * (1U << std::min(failures - 1, 16U)), kLongestDelay);
  const Duration delay = most * static_cast<int64_t>(50 + (jitter_() % 51)) / 100;
  co_await sleep_for(setup_.clock, delay);
  co_return kDone;
}

Async<Reply> Client::call_with_retries(const Request& request, bool streams) {
  const Clock& clock = setup_.clock;
  UnsignedRequest to_sign{request.method, object_at(request.path), request.query, request.headers};
  if (request.on_bucket) {
    to_sign.object.key.clear();
  } else if (to_sign.object.key.empty()) {
    co_return cannot(request, fail(EINVAL, "no object can have an empty key"));
  }
  const uint64_t answers_before = answers_;
  for (uint32_t failures = 1;; ++failures) {
    if (clock.now() < fail_fast_until_ && !request.ignores_outage)
      co_return cannot(request, outage_);
    auto reply = co_await attempt(request, to_sign, streams);
    if (reply || !is_transient(reply.error())) {
      ++answers_;
      down_until_ = fail_fast_until_ = {};
      if (reply) co_return std::move(reply);
      if (reply.code() != ENOENT) profile_until_ = instance_until_ = {};
      co_return cannot(request, reply.error());
    }
    Status again = reply.error();
    if (clock.now() >= down_until_ || request.ignores_outage)
      again = co_await back_off(reply.error(), failures);
    if (again) continue;
    profile_until_ = instance_until_ = {};
    if (answers_ == answers_before) {
      outage_ = again.error();
      if (outage_.code == ETIMEDOUT) fail_fast_until_ = clock.now() + profile_.timeout;
      down_until_ = std::max(fail_fast_until_, clock.now()) + profile_.timeout;
    }
    co_return cannot(request, again.error());
  }
}

Async<Reply> Client::attempt(const Request& request, UnsignedRequest& to_sign, bool streams) {
  CO_TRY(co_await refresh_profile());
  Profile profile = profile_;
  if (regions_.contains(to_sign.object.bucket)) profile.region = regions_[to_sign.object.bucket];
  if (request.file != nullptr) {  // Each time, since a mismatch may mean that it has changed.
    CO_TRY_LET(sum, co_await hash_file(request));
    to_sign.body_sha256 = sum;
  }
  std::unique_ptr<Connection> connection;
  if (!idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  Message message;
  Result<Response> response = co_await pool().run([&]() -> Result<Response> {
    if (!connection) connection = Connection::create();
    if (to_sign.body_sha256.empty()) to_sign.body_sha256 = hash_of(Hash::kSha256, request.body);
    message = sign(to_sign, profile, std::time(nullptr));
    message.body_bytes = request.body.size() + request.range.end - request.range.begin;
    message.uses_proxy = setup_.site.uses_environment;
    if (request.file != nullptr) return Response{};
    return streams ? start_download(*connection, message)
                   : connection->exchange(message, request.body);
  });
  if (request.file != nullptr) response = co_await upload(request, message, *connection);
  Result<Reply> reply =
      response ? interpret(request, profile, std::move(*response)) : response.error();
  if (reply && streams) reply->connection = std::move(connection);
  return_connection(std::move(connection));
  co_return std::move(reply);
}

Async<std::string> Client::hash_file(const Request& request) {
  Hasher hasher(Hash::kSha256);
  Bytes bytes;
  for (uint64_t at = request.range.begin; at < request.range.end; at += bytes.size()) {
    CO_TRY(co_await read_step(request, at, bytes));
    co_await pool().run([&] {
      hasher.add(bytes);
      return kDone;
    });
  }
  co_return hasher.finish();
}

Async<Response> Client::upload(const Request& request, const Message& message,
                               Connection& connection) {
  CO_TRY(connection.begin(message));
  Bytes bytes;
  for (uint64_t at = request.range.begin; at < request.range.end; at += bytes.size()) {
    CO_TRY(co_await read_step(request, at, bytes));
    const Result<bool> wanted = co_await pool().run([&] { return connection.send(bytes); });
    if (!wanted || !*wanted) break;
  }
  co_return co_await pool().run([&] { return connection.finish(); });
}

Result<Reply> Client::interpret(const Request& request, const Profile& profile, Response response) {
  Document document;
  if (!response.is_success() || !request.result_root.empty())
    document = parse_document(response.body);
  if (response.is_success() && document.root == request.result_root) {
    return Reply{response.status, std::move(response.headers), std::move(response.body),
                 std::move(document)};
  }
  std::string region = value_of(response.headers, "x-amz-bucket-region");
  if (region.empty()) region = value_of(document.fields, "Region");
  if (response.status / 100 == 3 || response.status == 400) {
    if (is_region(region) && region != profile.region) {
      regions_[object_at(request.path).bucket] = region;
      return fail(ECOMM, "the bucket is in the region {}; set that in ~/.aws/config", region);
    }
  }
  return refusal(response.status, document, profile);
}

Async<> Client::refresh_profile() {
  const Semaphore::Permit permit = co_await profile_lock_.acquire();
  if (setup_.clock.now() < profile_until_) co_return kDone;
  CO_TRY_LET(profile, co_await pool().run([&]() -> Result<Profile> {
    TRY_LET(user, user_environment(setup_));
    return read_profile(user);
  }));
  profile_ = profile;
  if (profile.credentials.key_id.empty() && !profile.anonymous) {
    if (!setup_.site.instance_credentials) {
      co_return fail(ENOKEY,
                     "you have no AWS credentials; put aws_access_key_id and aws_secret_access_key "
                     "under [default] in ~/.aws/credentials");
    }
    if (setup_.clock.now() >= instance_until_) {
      CO_TRY_LET(keys, co_await pool().run([&] {
        return fetch_instance_credentials(setup_.site.metadata_endpoint);
      }));
      instance_ = keys;
      instance_until_ = setup_.clock.now() + kInstanceTtl;
    }
    profile_.credentials = instance_;
  }
  profile_until_ = setup_.clock.now() + kProfileTtl;
  co_return kDone;
}

}  // namespace cistern::stage::s3

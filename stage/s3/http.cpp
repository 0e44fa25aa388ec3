#include "stage/s3/http.hpp"

#include <curl/curl.h>

#include <charconv>
#include <mutex>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace cistern::stage::s3 {
namespace {

constexpr long kSocketBytes = 256L * 1024;
constexpr size_t kMaxBodyBytes = 16 * kMiB;
constexpr int kPollMilliseconds = 250;
constexpr int kTimeoutsPerStep = 60;

/// Uses libcurl's short message, since its longer one would reveal the endpoint.
Error error_of(CURLcode code) {
  const char* text = curl_easy_strerror(code);
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return fail(EPROTO, "{}; name the server's authority with ca_bundle in ~/.aws/config", text);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
      return fail(EINVAL, "{}; check endpoint_url in ~/.aws/config", text);
    case CURLE_WRITE_ERROR:
      return fail(EFBIG, "the answer is far longer than it should be");
    default:
      return fail(ECOMM, "{}", text);
  }
}

/// A transfer is paused whenever it has nothing to send or nowhere to put what comes.
class CurlConnection final : public Connection {
 public:
  CurlConnection() = default;
  CurlConnection(const CurlConnection&) = delete;
  CurlConnection& operator=(const CurlConnection&) = delete;
  ~CurlConnection() override { drop(); }

  Status begin(const Message& message) override {
    drop();
    // Not curl_easy_reset: in libcurl 8.14, a handle that has failed to rewind a body fails for
    // good. The open connection is the multi handle's, and stays.
    easy_.reset(curl_easy_init());
    if (!multi_ || !easy_) return fail(ENOMEM, "libcurl cannot start");
    current_ = {.timeout = message.timeout, .unsent = message.body_bytes};
    describe(message);
    set(CURLOPT_READFUNCTION, &give_body);
    set(CURLOPT_WRITEFUNCTION, &take_body);
    set(CURLOPT_HEADERFUNCTION, &take_header);
    for (const CURLoption option : {CURLOPT_READDATA, CURLOPT_WRITEDATA, CURLOPT_HEADERDATA})
      set(option, &current_);
    running_ = curl_multi_add_handle(multi_.get(), easy_.get()) == CURLM_OK;
    return running_ ? Status(kDone) : fail(ENOMEM, "libcurl cannot start");
  }

  Result<bool> send(ByteView bytes) override {
    current_.source = bytes;
    const Status pumped = pump([this] { return current_.source.empty() || current_.has_head; });
    current_.source = {};
    TRY(pumped);
    return !current_.has_head;
  }

  Result<Response> await_head() override {
    TRY(pump([this] { return current_.has_head; }));
    return Response{current_.response.status, current_.response.headers};
  }

  Result<size_t> receive(ByteSpan into) override {
    std::string& buffered = current_.response.body;
    const size_t ready = std::min(buffered.size(), into.size());
    copy_bytes(bytes_of(buffered).first(ready), into);
    buffered.erase(0, ready);
    current_.sink = into.subspan(ready);
    const Status pumped =
        current_.sink.empty() ? kDone : pump([this] { return current_.sink.empty(); });
    const size_t length = into.size() - std::exchange(current_.sink, {}).size();
    if (length < into.size()) TRY(pumped);
    return length;
  }

  Result<Response> finish() override {
    current_.collects = true;
    const Status pumped = pump([] { return false; });
    // A server that refuses a body may hang up on it.
    if (!current_.has_head || current_.response.is_success()) TRY(pumped);
    return std::move(current_.response);
  }

  void drop() override {
    if (std::exchange(running_, false)) curl_multi_remove_handle(multi_.get(), easy_.get());
  }

 private:
  struct Exchange {
    Duration timeout{};
    uint64_t unsent = 0;
    ByteView source{};
    ByteSpan sink{};
    /// Its body holds the bytes that no sink had room for.
    Response response{};
    Status outcome = kDone;
    uint64_t moved_bytes = 0;
    bool has_head = false;
    bool collects = false;
    bool paused = false;
  };

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  void describe(const Message& message) {
    headers_.reset();
    for (const auto& [name, value] : message.headers) {
      const std::string line = fmt::format("{}: {}", name, value);
      headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_URL, message.url.c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_USERAGENT, "cistern/" CISTERN_VERSION);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_BUFFERSIZE, kSocketBytes);
    set(CURLOPT_UPLOAD_BUFFERSIZE, kSocketBytes);
    if (!message.uses_proxy) set(CURLOPT_PROXY, "");
    if (!message.ca_bundle.empty()) set(CURLOPT_CAINFO, message.ca_bundle.c_str());
    if (message.method == "HEAD") set(CURLOPT_NOBODY, 1L);
    if (message.method == "PUT" || message.method == "POST") {
      set(CURLOPT_UPLOAD, 1L);
      set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(message.body_bytes));
    }
    set(CURLOPT_CUSTOMREQUEST, message.method.c_str());
  }

  /// Runs the transfer until it ends or `enough` holds.
  Status pump(const std::function<bool()>& enough) {
    using std::chrono::steady_clock;
    const Instant deadline = steady_clock::now() + (kTimeoutsPerStep * current_.timeout);
    Instant last_progress = steady_clock::now();
    if (running_ && std::exchange(current_.paused, false)) {
      const CURLcode resumed = curl_easy_pause(easy_.get(), CURLPAUSE_CONT);
      if (resumed != CURLE_OK) end(error_of(resumed));
    }
    while (running_) {
      const uint64_t before = current_.moved_bytes;
      step();
      if (!running_ || enough()) break;
      if (current_.moved_bytes != before) last_progress = steady_clock::now();
      if (steady_clock::now() > std::min(last_progress + current_.timeout, deadline)) {
        end(fail(ETIMEDOUT, "the server has stalled for {} s", current_.timeout / 1s));
      } else {
        curl_multi_poll(multi_.get(), nullptr, 0, kPollMilliseconds, nullptr);
      }
    }
    return current_.outcome;
  }

  void step() {
    int count = 0;
    if (curl_multi_perform(multi_.get(), &count) != CURLM_OK) {
      end(fail(ECOMM, "libcurl has failed"));
    } else if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) {
      end(done->data.result == CURLE_OK ? Status(kDone) : error_of(done->data.result));
    }
  }

  void end(Status outcome) {
    current_.outcome = std::move(outcome);
    drop();
  }

  static size_t give_body(char* data, size_t /*one*/, size_t room, void* context) {
    Exchange& current = *static_cast<Exchange*>(context);
    if (current.source.empty() && current.unsent > 0) {
      current.paused = true;
      return CURL_READFUNC_PAUSE;
    }
    const size_t length = std::min(room, current.source.size());
    copy_bytes(current.source.first(length), std::as_writable_bytes(std::span(data, room)));
    current.source = current.source.subspan(length);
    current.unsent -= length;
    current.moved_bytes += length;
    return length;
  }

  static size_t take_body(char* data, size_t /*one*/, size_t length, void* context) {
    Exchange& current = *static_cast<Exchange*>(context);
    if (current.sink.empty() && !current.collects) {
      current.paused = true;
      return CURL_WRITEFUNC_PAUSE;
    }
    const std::string_view text(data, length);
    const size_t fitting = std::min(length, current.sink.size());
    copy_bytes(bytes_of(text).first(fitting), current.sink);
    current.sink = current.sink.subspan(fitting);
    current.response.body += text.substr(fitting);
    current.moved_bytes += length;
    return current.response.body.size() > kMaxBodyBytes ? 0 : length;
  }

  static size_t take_header(char* data, size_t /*one*/, size_t length, void* context) {
    Exchange& current = *static_cast<Exchange*>(context);
    const std::string_view line = trim(split({data, length}, '\n').front());
    if (line.starts_with("HTTP/")) {
      const std::string_view status = line.substr(line.find(' ') + 1);
      current.response = {};
      std::from_chars(status.begin(), status.end(), current.response.status);
    } else if (line.empty()) {
      current.has_head = current.response.status >= 200;
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      current.response.headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
    }
    current.moved_bytes += length;
    return length;
  }

  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{nullptr, curl_easy_cleanup};
  Exchange current_;
  bool running_ = false;
};

}  // namespace

std::string value_of(const Fields& fields, const std::string& name) {
  const auto found = fields.find(name);
  return found == fields.end() ? "" : found->second;
}

std::unique_ptr<Connection> Connection::create() {
  static std::once_flag started;
  std::call_once(started, curl_global_init, CURL_GLOBAL_DEFAULT);
  return std::make_unique<CurlConnection>();
}

Result<Response> Connection::exchange(const Message& message, ByteView body) {
  TRY(begin(message));
  if (!body.empty()) std::ignore = send(body);  // finish() reports a failure.
  return finish();
}

}  // namespace cistern::stage::s3

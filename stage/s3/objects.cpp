#include "stage/s3/objects.hpp"

#include <charconv>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/system/posix.hpp"

namespace cistern::stage::s3 {
namespace {

/// The mtime, in seconds and a fraction, as rclone and s3fs have it. Those two disagree on how to
/// write a mode, so that header is Cistern's own.
constexpr const char* kTimeHeader = "x-amz-meta-mtime";
constexpr const char* kModeHeader = "x-amz-meta-cistern-mode";
/// Nanoseconds since 1970. See Info::written_ns.
constexpr const char* kWrittenHeader = "x-amz-meta-cistern-written";
constexpr uint64_t kBillion = 1'000'000'000;

std::optional<int64_t> nanoseconds_in(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  if (text.empty() || text.find_first_not_of("0123456789.") != std::string_view::npos) return {};
  const std::vector<std::string_view> pieces = split(text, '.');
  const uint64_t seconds = number_in(pieces.front());
  if (seconds >= INT64_MAX / kBillion) return {};
  std::string fraction(pieces.size() > 1 ? pieces[1] : "");
  fraction.resize(9, '0');
  const auto magnitude = static_cast<int64_t>((seconds * kBillion) + number_in(fraction));
  return negative ? -magnitude : magnitude;
}

}  // namespace

Async<Fields> find_object(Client& client, const Location& path) {
  Request request{"HEAD", "find", path};
  const std::string key = object_at(path).key;
  if (key.empty() || path.has_final_slash()) co_return cannot(request, fail(ENOENT));
  auto reply = co_await client.call(request);
  if (reply.code() == EACCES || reply.code() == EREMOTEIO) {  // Only a GET says why.
    request.method = "GET";
    request.headers["range"] = "bytes=0-0";
    const auto explained = co_await client.call(request);
    if (!explained && explained.code() != ESTALE) co_return explained.error();
    // The client may have learnt the bucket's region from it.
    request.method = "HEAD";
    request.headers.clear();
    reply = co_await client.call(request);
  }
  CO_TRY(reply);
  if (key.ends_with('/') && info_of(reply->headers).size == 0)
    co_return cannot(request, fail(ENOENT));
  co_return std::move(reply->headers);
}

Async<Reply> get_object(Client& client, const Location& path) {
  const Request request{"GET", "read", path};
  co_return co_await client.call(request);
}

Async<> put_object(Client& client, const Location& path, ByteView contents, const Fields& headers) {
  const Request request{
      .method = "PUT", .verb = "write", .path = path, .headers = headers, .body = contents};
  co_return status_of(co_await client.call(request));
}

Async<> remove_object(Client& client, const Location& path) {
  const Request request{"DELETE", "remove", path};
  const auto reply = co_await client.call(request);
  co_return reply.code() == ENOENT ? kDone : status_of(reply);
}

Info info_of(const Fields& headers) {
  uint32_t permissions = 0644;
  const std::string mode = value_of(headers, kModeHeader);
  std::from_chars(mode.data(), mode.data() + mode.size(), permissions, 8);
  const timespec stored{seconds_of(value_of(headers, "last-modified")), 0};
  return {
      .kind = Kind::kFile,
      .permissions = permissions & 0777U,
      .size = number_in(value_of(headers, "content-length")),
      .mtime_ns = nanoseconds_in(value_of(headers, kTimeHeader)).value_or(to_nanoseconds(stored)),
      .version = version_of(value_of(headers, "etag")),
      .written_ns = static_cast<int64_t>(number_in(value_of(headers, kWrittenHeader)))};
}

Fields metadata_for(const Info& info) {
  const auto bits = static_cast<uint64_t>(info.mtime_ns);
  const uint64_t magnitude = info.mtime_ns < 0 ? -bits : bits;
  Fields metadata{{kTimeHeader, fmt::format("{}{}.{:09}", info.mtime_ns < 0 ? "-" : "",
                                            magnitude / kBillion, magnitude % kBillion)},
                  {kModeHeader, fmt::format("{:o}", info.permissions)}};
  if (info.written_ns > info.mtime_ns) metadata[kWrittenHeader] = std::to_string(info.written_ns);
  return metadata;
}

uint64_t version_of(std::string_view etag) {
  std::string bare(etag);
  std::erase(bare, '"');
  return fingerprint(bare);
}

uint64_t number_in(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

int64_t seconds_of(const std::string& date) {
  std::tm parts{};
  if (::strptime(date.c_str(), "%a, %d %b %Y %H:%M:%S", &parts) == nullptr) return 0;
  return ::timegm(&parts);
}

}  // namespace cistern::stage::s3

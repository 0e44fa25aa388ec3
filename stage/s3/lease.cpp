#include "stage/s3/lease.hpp"

#include "common/base/text.hpp"
#include "stage/s3/objects.hpp"

namespace cistern::stage::s3 {
namespace {

constexpr const char* kHolderHeader = "x-amz-meta-cistern-holder";
constexpr const char* kSecondsHeader = "x-amz-meta-cistern-seconds";
constexpr int kRenewalsPerTtl = 6;
constexpr uint64_t kMaxTtlSeconds = 7200;
constexpr Duration kWatchInterval = 500ms;
/// The object ends with the time, so that each write changes its ETag.
constexpr size_t kTimestampBytes = 20;

/// Twice the timeout, so that the lease outlasts a renewal that stalls.
Duration lease_ttl(const Client& client) { return 2 * client.timeout(); }

Duration ttl_left(const Fields& headers) {
  const auto ttl =
      static_cast<int64_t>(std::min(number_in(value_of(headers, kSecondsHeader)), kMaxTtlSeconds));
  const int64_t written = seconds_of(value_of(headers, "last-modified"));
  const int64_t age = written == 0 ? 0 : seconds_of(value_of(headers, "date")) - written - 1;
  return (ttl - std::clamp<int64_t>(age, 0, ttl)) * 1s;
}

}  // namespace

class Lease::Handle final : public File {
 public:
  explicit Handle(std::shared_ptr<Lease> lease) : lease_(std::move(lease)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() override { lease_->held_ = false; }

  Async<size_t> read(uint64_t /*offset*/, ByteSpan /*into*/) override { co_return fail(EBADF); }

  Async<> write(uint64_t offset, ByteView bytes) override {
    std::string& text = lease_->text_;
    text.resize(std::max<uint64_t>(text.size(), offset));
    text.replace(offset, bytes.size(), text_of(bytes));
    co_return kDone;
  }

  Async<> resize(uint64_t size) override {
    lease_->text_.resize(size);
    co_return kDone;
  }

  Async<> sync() override { return lease_->renew(); }

 private:
  std::shared_ptr<Lease> lease_;
};

Lease::Lease(Client& client, Location path)
    : client_(client), path_(std::move(path)), lock_(client.setup().clock, 1) {}

Async<std::unique_ptr<File>> Lease::take() {
  const auto present = co_await wait_until_free();
  if (present) {
    text_ =
        present->body.substr(0, std::max(present->body.size(), kTimestampBytes) - kTimestampBytes);
  } else if (present.code() != ENOENT) {
    co_return present.error();
  }
  const Status written = co_await write_over(present);
  if (written.code() == ESTALE) {  // Another job's write, or ours whose reply was lost.
    const auto winner = co_await get_object(client_, path_);
    if (!winner || !is_ours(*winner)) co_return fail(EAGAIN).within(quote(path_));
  } else {
    CO_TRY(written);
  }
  held_ = true;
  detach(keep_renewing(shared_from_this()));
  co_return std::unique_ptr<File>(std::make_unique<Handle>(shared_from_this()));
}

Async<Reply> Lease::wait_until_free() {
  Clock& clock = client_.setup().clock;
  CO_TRY_LET(first, co_await get_object(client_, path_));
  const Instant expiry = clock.now() + (is_ours(first) ? 0s : ttl_left(first.headers));
  while (clock.now() < expiry) {
    co_await sleep_for(clock, kWatchInterval);
    CO_TRY_LET(later, co_await get_object(client_, path_));
    if (later.body != first.body) co_return fail(EAGAIN).within(quote(path_));
  }
  co_return std::move(first);
}

Async<> Lease::write_over(const Result<Reply>& present) {
  Fields headers{{kHolderHeader, client_.setup().holder},
                 {kSecondsHeader, std::to_string(lease_ttl(client_) / 1s)}};
  headers[present ? "if-match" : "if-none-match"] =
      present ? value_of(present->headers, "etag") : "*";
  const std::string contents =
      fmt::format("{}{:0{}}", text_, client_.setup().clock.wall_ns(), kTimestampBytes);
  co_return co_await put_object(client_, path_, bytes_of(contents), headers);
}

Async<> Lease::renew() {
  const Semaphore::Permit permit = co_await lock_.acquire();
  if (!held_) co_return kDone;
  const auto present = co_await get_object(client_, path_);
  if (!present && present.code() != ENOENT) co_return present.error();
  if (present && !is_ours(*present)) co_return fail(EAGAIN).within(quote(path_));
  co_return co_await write_over(present);
}

Task<> Lease::keep_renewing(std::shared_ptr<Lease> lease) {
  while (lease->held_) {
    const Duration interval = lease_ttl(lease->client_) / kRenewalsPerTtl;
    co_await sleep_for(lease->client_.setup().clock, interval);
    std::ignore = co_await lease->renew();
  }
}

Async<> Lease::release() {
  held_ = false;
  const Semaphore::Permit permit = co_await lock_.acquire();
  CO_TRY_LET(present, co_await get_object(client_, path_));
  if (!is_ours(present)) co_return kDone;
  co_return co_await remove_object(client_, path_);
}

bool Lease::is_ours(const Reply& object) const {
  return value_of(object.headers, kHolderHeader) == client_.setup().holder;
}

}  // namespace cistern::stage::s3

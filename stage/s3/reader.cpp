#include "stage/s3/reader.hpp"

#include "stage/s3/objects.hpp"

namespace cistern::stage::s3 {
namespace {

class ObjectReader final : public File {
 public:
  ObjectReader(Client& client, const Location& path, const Info& info, uint64_t end)
      : client_(client), request_{"GET", "read", path}, info_(info), end_(end) {}

  Async<size_t> read(uint64_t offset, ByteSpan into) override {
    into = into.first(std::min<uint64_t>(into.size(), info_.size - std::min(offset, info_.size)));
    if (into.empty()) co_return size_t{0};
    for (uint32_t failures = 1;; ++failures) {
      if (!connection_ || offset != at_ || offset + into.size() > end_) {
        end_ = std::max(end_, offset + into.size());
        CO_TRY(co_await ask_from(offset));
      }
      const Status received = co_await client_.pool().run([&] { return receive(into); });
      if (!received || at_ == end_) client_.return_connection(std::move(connection_));
      if (received) co_return into.size();
      const Status again = co_await client_.back_off(received.error(), failures);
      if (!again) co_return cannot(request_, again.error());
    }
  }

  Async<> write(uint64_t /*offset*/, ByteView /*bytes*/) override { co_return fail(EBADF); }
  Async<> resize(uint64_t /*size*/) override { co_return fail(EBADF); }
  Async<> sync() override { co_return kDone; }

 private:
  Async<> ask_from(uint64_t offset) {
    client_.return_connection(std::move(connection_));
    request_.headers["range"] = fmt::format("bytes={}-{}", offset, end_ - 1);
    auto reply = co_await client_.open(request_);
    if (reply.code() == ESTALE) co_return changed(request_.path);
    CO_TRY(reply);
    if (version_of(value_of(reply->headers, "etag")) != info_.version)
      co_return changed(request_.path);
    const std::string wanted = fmt::format("bytes {}-{}/{}", offset, end_ - 1, info_.size);
    if (reply->status == 206 ? value_of(reply->headers, "content-range") != wanted : offset != 0)
      co_return cannot(request_, fail(EPROTO, "the server sends other bytes than were asked for"));
    connection_ = std::move(reply->connection);
    at_ = offset;
    co_return kDone;
  }

  Status receive(ByteSpan into) {
    TRY_LET(length, connection_->receive(into));
    if (length < into.size()) return fail(ECOMM, "the server has stopped short");
    at_ += length;
    // The connection can be used again only once it has seen the end.
    std::byte beyond{};
    if (at_ == end_) std::ignore = connection_->receive({&beyond, 1});
    return kDone;
  }

  Client& client_;
  Request request_;
  Info info_;
  uint64_t end_;
  std::unique_ptr<Connection> connection_;
  uint64_t at_ = 0;
};

Async<> load_whole(Client& client, Payload& payload) {
  Info& info = payload.copy.info;
  CO_TRY_LET(reply, co_await get_object(client, payload.copy.source));
  const Info found = info_of(reply.headers);
  if (found.version != info.version || reply.body.size() != info.size)
    co_return changed(payload.copy.source);
  info.permissions = found.permissions;
  info.mtime_ns = found.mtime_ns;
  payload.contents = copy_of(bytes_of(reply.body));
  co_return kDone;
}

}  // namespace

std::unique_ptr<File> open_object(Client& client, const Location& path, const Info& info,
                                  uint64_t end) {
  return std::make_unique<ObjectReader>(client, path, info, end);
}

Task<> load_object(Client& client, Payload& payload) {
  if (payload.outcome) payload.outcome = co_await load_whole(client, payload);
}

}  // namespace cistern::stage::s3

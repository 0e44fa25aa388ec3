#include "common/control/service.hpp"

#include "common/text.hpp"

namespace cistern {

Bytes encode_failure(Error error) { return wire::encode(Status(std::move(error))); }

Task<Bytes> Service::handle(ByteView request, Caller& caller) const {
  wire::Reader reader(request);
  const std::string_view name = text_of(reader.next<ByteView>());
  const auto handler = handlers_.find(name);
  if (handler == handlers_.end()) {
    co_return encode_failure(fail(ENOSYS, "unknown request {}", quote(name.substr(0, 64))));
  }
  co_return co_await handler->second(reader.rest(), caller);
}

}  // namespace cistern

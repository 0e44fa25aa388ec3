#include "common/control/service.hpp"

#include "common/base/text.hpp"

namespace cistern {

Bytes encode_failure(Error error) { return wire::encode(Status(std::move(error))); }

Task<Bytes> Service::handle(ByteView request, Caller& caller) const {
  wire::Reader reader(request);
  const std::string_view name = text_of(reader.next<ByteView>());
  const auto handler = handlers_.find(name);
  if (handler == handlers_.end()) {
    co_return encode_failure(fail(ENOSYS, "unknown request {}", quote(name.substr(0, 64))));
  }
  ++handler->second.count;
  co_return co_await handler->second.run(reader.rest(), caller);
}

uint64_t Service::handled(std::string_view prefix) const {
  uint64_t total = 0;
  for (const auto& [name, handler] : handlers_)
    total += name.starts_with(prefix) ? handler.count : 0;
  return total;
}

}  // namespace cistern

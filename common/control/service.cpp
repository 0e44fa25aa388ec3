#include "common/control/service.hpp"

#include "common/base/text.hpp"

namespace cistern {

Bytes encode_failure(Error error) { return wire::encode(Status(std::move(error))); }

Result<const Service::Handler*> Service::find(std::string_view name) const {
  const auto handler = handlers_.find(name);
  if (handler == handlers_.end())
    return fail(ENOSYS, "unknown request {}", quote(name.substr(0, 64)));
  ++handler->second.count;
  return &handler->second;
}

Task<Bytes> Service::handle(ByteView request, Caller& caller) const {
  wire::Reader reader(request);
  const auto handler = find(text_of(reader.next<ByteView>()));
  if (!handler) co_return encode_failure(handler.error());
  co_return co_await (*handler)->run_encoded((*handler)->typed, reader.rest(), caller);
}

uint64_t Service::handled(std::string_view prefix) const {
  uint64_t total = 0;
  for (const auto& [name, handler] : handlers_)
    total += name.starts_with(prefix) ? handler.count : 0;
  return total;
}

}  // namespace cistern

#include "common/control/munge_authenticator.hpp"

#include <munge.h>

#include <cstdlib>
#include <memory>

namespace cistern {
namespace {

using Context = std::unique_ptr<munge_ctx, void (*)(munge_ctx_t)>;
using Allocation = std::unique_ptr<void, void (*)(void*)>;

Context make_context(const std::string& socket) {
  Context context(munge_ctx_create(), munge_ctx_destroy);
  invariant(context != nullptr, "munge has memory for a context");
  if (!socket.empty()) munge_ctx_set(context.get(), MUNGE_OPT_SOCKET, socket.c_str());
  return context;
}

Error munge_failure(const Context& context, munge_err_t error) {
  const char* detail = munge_ctx_strerror(context.get());
  return fail(EACCES, "munge: {}", detail != nullptr ? detail : munge_strerror(error));
}

}  // namespace

Result<Bytes> MungeAuthenticator::wrap(ByteView contents, std::optional<uid_t> reader) const {
  const Context context = make_context(socket_);
  if (reader) munge_ctx_set(context.get(), MUNGE_OPT_UID_RESTRICTION, *reader);
  char* credential = nullptr;
  const munge_err_t error =
      munge_encode(&credential, context.get(), contents.data(), static_cast<int>(contents.size()));
  const Allocation owned(credential, std::free);
  if (error != EMUNGE_SUCCESS) return munge_failure(context, error);
  return copy_of(bytes_of(credential));
}

Result<Authenticator::Unwrapped> MungeAuthenticator::unwrap(ByteView wrapped) const {
  const Context context = make_context(socket_);
  const std::string credential(text_of(wrapped));
  void* contents = nullptr;
  int length = 0;
  uid_t sender = 0;
  const munge_err_t error =
      munge_decode(credential.c_str(), context.get(), &contents, &length, &sender, nullptr);
  const Allocation owned(contents, std::free);
  if (error != EMUNGE_SUCCESS) return munge_failure(context, error);
  return Unwrapped{sender,
                   copy_of({static_cast<std::byte*>(contents), static_cast<size_t>(length)})};
}

}  // namespace cistern

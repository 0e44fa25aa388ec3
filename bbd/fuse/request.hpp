// One FUSE request on its way to exactly one reply.
#pragma once

#include <fuse_lowlevel.h>
#include <sys/stat.h>

#include <map>

#include "bbd/fs/contents.hpp"
#include "bbd/fs/names.hpp"

namespace cistern::fuse {

/// What the requests of one mount share.
struct Mounted {
  Clock& clock;
  fs::Names& names;
  fs::Contents& contents;
  Owner owner;
  /// Every request that has not been answered yet.
  Gate requests;
  /// What each open directory held when it was last read from the start.
  std::map<uint64_t, std::vector<meta::NamedEntry>> listings{};
  uint64_t listings_opened = 0;
};

class Request {
 public:
  explicit Request(fuse_req_t request)
      : request_(request), mounted_(static_cast<Mounted*>(fuse_req_userdata(request))) {}

  [[nodiscard]] fuse_req_t get() const { return request_; }
  Mounted* operator->() const { return mounted_; }

  /// Runs a handler, which either replies itself or returns the error to reply with.
  void serve(Async<> handler) const;

  // Each of these is a handler's last act.
  Status reply_done() const;
  Status reply_bytes(ByteView bytes) const;
  Status reply_attributes(const meta::Attributes& attributes) const;
  Status reply_entry(const meta::Attributes& attributes) const;

  /// Nothing in it may be cached: another node can change any name or attribute at any time.
  [[nodiscard]] fuse_entry_param entry_for(const meta::Attributes& attributes) const;

 private:
  fuse_req_t request_;
  Mounted* mounted_;
};

/// For a request about an inode that another node has removed since the kernel looked its name up.
/// ESTALE makes the kernel look again.
template <class T>
Result<T> stale_if_gone(Result<T> result) {
  if (result.code() == ENOENT) return fail(ESTALE);
  return result;
}

/// A handler takes its arguments by value, since libfuse's own last only for the callback.
template <class... Arguments>
void serve(fuse_req_t raw_request, Async<> (*handler)(Request, Arguments...),
           std::type_identity_t<Arguments>... arguments) {
  const Request request(raw_request);
  request.serve(handler(request, std::move(arguments)...));
}

void add_name_operations(fuse_lowlevel_ops& table);
void add_file_operations(fuse_lowlevel_ops& table);

}  // namespace cistern::fuse

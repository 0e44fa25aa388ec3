// One FUSE request on its way to exactly one reply.
#pragma once

#include <sys/stat.h>

#include <map>

#include "bbd/worker/client/contents.hpp"
#include "bbd/worker/fuse/buffers.hpp"
#include "bbd/worker/fuse/directory_dentries.hpp"
#include "bbd/worker/fuse/kernel_cache_timeouts.hpp"
#include "bbd/worker/fuse/killed.hpp"
#include "bbd/worker/fuse/mappings.hpp"
#include "bbd/worker/fuse/pages.hpp"
#include "bbd/worker/report/meter.hpp"
#include "bbd/worker/writeback/change_notifier.hpp"

namespace cistern::fuse {

/// What the requests of one mount share.
struct Mounted {
  Clock& clock;
  /// Writes large replies.
  Pool& pool;
  client::MetadataClient& client;
  client::Names& names;
  client::Contents& contents;
  /// Null if no file of this mount can drain.
  writeback::ChangeNotifier* change_notifier;
  /// Null if the site collects no reports.
  report::Meter* meter;
  /// For calls that the kernel may keep waiting.
  Pool& waiters;
  KernelNotifier notifier{clock, waiters};
  KernelCacheTimeouts timeouts{clock, notifier};
  Pages pages{clock, notifier, contents};
  Mappings mappings{waiters, client};
  /// Every request that has not been answered yet.
  Gate requests{clock};
  bool closing = false;
  /// Until the kernel has taken in the root's attributes, it refuses the owner. Taking a promise
  /// back could make it ignore them, so none is made before a lookup shows that it has.
  bool root_is_known = false;
  DirectoryPlaces places{};
  Closers closers{};
  Buffers buffers{};
  /// Holds the request that is being taken in.
  std::shared_ptr<Buffer> arriving{};
  uint64_t handles_issued = 0;
  /// What each open directory held when it was last read from the start.
  std::map<uint64_t, std::vector<metadata::NamedEntry>> listings{};
  /// The FIFOs and removed directories that the kernel knows. They can be in use with no name, and
  /// with no open that we hear of.
  std::map<InodeId, metadata::Attributes> last_seen{};
  std::set<client::LockWait*> lock_waits{};
};

class Request {
 public:
  explicit Request(fuse_req_t request)
      : request_(request), mounted_(static_cast<Mounted*>(fuse_req_userdata(request))) {}

  /// Comes before its handler gets a copy. What it returns must outlive that.
  std::unique_ptr<report::Call> time(std::optional<report::Cause> cause);

  [[nodiscard]] fuse_req_t get() const { return request_; }
  /// The same for its reply, which ends its process's wait.
  [[nodiscard]] fuse_req_t answer(int error = 0) const;
  Mounted* operator->() const { return mounted_; }
  [[nodiscard]] Owner caller() const;
  /// The kernel has not applied it to the mode of what is to be made.
  [[nodiscard]] uint16_t umask() const { return fuse_req_ctx(request_)->umask & ACCESSPERMS; }

  /// Runs a handler, which either replies itself or returns the error to reply with.
  void serve(Async<> handler, std::unique_ptr<report::Call> call) const;

  /// These end the wait as that of a read or a write, and come before the reply.
  void note_read(size_t bytes, report::Source source) const;
  void note_write(size_t bytes) const;

  /// Comes before each reply that gives the kernel an entry.
  void note_entry(const client::Dentry& place, const metadata::Attributes& attributes) const;
  /// The herald, if it follows a handle.
  [[nodiscard]] writeback::ChangeNotifier* change_notifier_of(uint64_t handle) const;

  // Each of these is a handler's last act.
  Status reply_done() const;
  Status reply_bytes(ByteView bytes) const;

  /// Nothing in it may be cached. The kernel takes the reply to a change without checking whether
  /// it has been invalidated meanwhile, so only lookups and getattrs make promises.
  [[nodiscard]] fuse_entry_param entry_for(const metadata::Attributes& attributes) const;

 private:
  fuse_req_t request_;
  Mounted* mounted_;
  report::Call* call_ = nullptr;
};

/// For a request about an inode that another node has removed since the kernel looked its name up.
/// ESTALE makes the kernel look again.
template <class T>
Result<T> stale_if_gone(Result<T> result) {
  if (result.code() == ENOENT) return fail(ESTALE);
  return result;
}

/// A handler takes its arguments by value, since libfuse's own last only for the callback. `cause`
/// is empty if no process waits for storage meanwhile.
template <class... Arguments>
void serve_as(std::optional<report::Cause> cause, fuse_req_t raw_request,
              Async<> (*handler)(Request, Arguments...),
              std::type_identity_t<Arguments>... arguments) {
  Request request(raw_request);
  std::unique_ptr<report::Call> call = request.time(cause);
  request.serve(handler(request, std::move(arguments)...), std::move(call));
}

/// A read or a write says what it was when it ends.
template <class... Arguments>
void serve(fuse_req_t raw_request, Async<> (*handler)(Request, Arguments...),
           std::type_identity_t<Arguments>... arguments) {
  serve_as(report::Cause::kMetadata, raw_request, handler, std::move(arguments)...);
}

void add_name_operations(fuse_lowlevel_ops& table);
void add_attribute_operations(fuse_lowlevel_ops& table);
void add_file_operations(fuse_lowlevel_ops& table);
void add_lock_operations(fuse_lowlevel_ops& table);

}  // namespace cistern::fuse

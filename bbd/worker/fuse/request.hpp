// What the handlers of a writable mount work with: the request in hand, and the mount's state.
//
// Each libfuse callback passes a coroutine, its *handler*, to serve(). A request gets exactly one
// reply: the handler either sends it and returns success, or returns the error to reply with. The
// handlers are in the four *_operations.cpp files.
#pragma once

#include <sys/stat.h>

#include <map>

#include "bbd/worker/client/contents.hpp"
#include "bbd/worker/fuse/direct_reads.hpp"
#include "bbd/worker/fuse/directory_dentries.hpp"
#include "bbd/worker/fuse/interception.hpp"
#include "bbd/worker/fuse/kernel_cache_timeouts.hpp"
#include "bbd/worker/fuse/killed.hpp"
#include "bbd/worker/fuse/mappings.hpp"
#include "bbd/worker/fuse/pages.hpp"
#include "bbd/worker/report/meter.hpp"
#include "bbd/worker/writeback/change_notifier.hpp"
#include "common/system/io_buffer.hpp"

namespace cistern::fuse {

/// The state that all requests of one mount share. The mount's Session owns it.
struct Mounted {
  Loop& clock;
  ThreadPool& lanes;
  client::MetadataClient& client;
  client::Names& names;
  client::Contents& contents;
  /// Null if no file of this mount can drain.
  writeback::ChangeNotifier* change_notifier;
  /// Null if the site collects no reports.
  report::Meter* meter;
  /// The threads for calls that the kernel may block for long.
  ThreadPool& waiters;
  KernelNotifier notifier{clock, waiters};
  KernelCacheTimeouts timeouts{clock, notifier};
  Pages pages{clock, notifier, contents};
  Mappings mappings{waiters, client};
  Interception interception{
      {clock, client, names, contents, timeouts, pages, change_notifier, meter}};
  Channels& channels = interception.channels();
  DirectReads direct_reads{clock, names, contents, 2 * lanes.cores()};
  /// The handlers that are still running.
  Gate requests{clock};
  /// Set by Session::close(). New requests then get ENOTCONN.
  bool closing = false;
  /// True once a lookup has shown that the kernel has the root's attributes. Until it has them, it
  /// denies the owner access. An invalidation could make it ignore them, so no attributes get a
  /// cache timeout before then.
  bool root_is_known = false;
  DirectoryDentries directory_dentries{};
  CloserIdentifier closer_identifier{};
  /// The buffer of the request that is being dispatched. A handler that uses the request's bytes
  /// after it first suspends must keep a copy of this pointer.
  std::shared_ptr<IoBuffer> current_buffer{};
  uint64_t handles_issued = 0;
  /// For each open directory's handle, the entries as they were when it was last read
  /// from the start.
  std::map<uint64_t, std::vector<metadata::NamedEntry>> listings{};
  /// The last attributes of the FIFOs and removed directories that the kernel knows. These can be
  /// in use with no name, and with no open that the worker is told of.
  std::map<InodeId, metadata::Attributes> last_seen{};
  /// The blocking lock requests, which Session::close() interrupts.
  std::set<client::LockWait*> lock_waits{};
};

/// Refers to one FUSE request, and is cheap to copy. Its -> leads to the Mounted.
class Request {
 public:
  explicit Request(fuse_req_t request)
      : request_(request), mounted_(static_cast<Mounted*>(fuse_req_userdata(request))) {}

  /// Starts metering the request as a wait for `cause`. Returns null if there is no cause or no
  /// meter. Call it before the handler gets its copy, and keep the result until the handler ends.
  std::unique_ptr<report::Call> time(std::optional<report::Cause> cause);

  /// Returns libfuse's request, for anything but a reply.
  [[nodiscard]] fuse_req_t get() const { return request_; }
  /// Returns libfuse's request for a fuse_reply_ call, and ends the metered wait.
  [[nodiscard]] fuse_req_t answer(int error = 0) const;
  Mounted* operator->() const { return mounted_; }
  [[nodiscard]] Owner caller() const;
  /// The caller's umask. The kernel has not applied it to the mode of a new inode.
  [[nodiscard]] uint16_t umask() const { return fuse_req_ctx(request_)->umask & ACCESSPERMS; }

  /// Runs a handler, and replies with its error if it returns one. `call` is from time().
  void serve(Async<> handler, std::unique_ptr<report::Call> call) const;

  /// These two end the metered wait, and count it as a read or a write. Call them before the reply.
  void note_read(size_t bytes, report::Source source) const;
  void note_write(size_t bytes) const;

  /// True if the kernel may cache these attributes: they are under a lease, and no process is
  /// changing them through a channel.
  [[nodiscard]] bool may_cache(const metadata::Attributes& attributes) const {
    return mounted_->names.is_leased(attributes) &&
           !mounted_->channels.has_writer(attributes.inode);
  }

  /// Counts a lookup. Call it before each reply that gives the kernel an entry.
  void note_entry(const client::Dentry& dentry, const metadata::Attributes& attributes) const;
  /// Returns the change notifier if it follows this handle, and otherwise null.
  [[nodiscard]] writeback::ChangeNotifier* change_notifier_of(uint64_t handle) const;

  // These two send a successful reply. A handler returns their result at once.
  Status reply_done() const;
  Status reply_bytes(ByteView bytes) const;

  /// Converts attributes to libfuse's form, with cache timeouts of 0. Only a lookup or a getattr
  /// may raise those, since the kernel accepts the reply to a change without checking whether the
  /// inode has been invalidated meanwhile.
  [[nodiscard]] fuse_entry_param entry_for(const metadata::Attributes& attributes) const;

 private:
  fuse_req_t request_;
  Mounted* mounted_;
  report::Call* call_ = nullptr;
};

/// Turns ENOENT into ESTALE, which makes the kernel look the name up again. For a request about an
/// inode that another node may have removed since the kernel's lookup.
template <class T>
Result<T> stale_if_gone(Result<T> result) {
  if (result.code() == ENOENT) return fail(ESTALE);
  return result;
}

/// Serves a request with `handler`, and meters it as a wait for `cause`. That is empty if no
/// process waits for storage meanwhile. A handler takes its arguments by value, since libfuse's own
/// last only for the callback.
template <class... Arguments>
void serve_as(std::optional<report::Cause> cause, fuse_req_t raw_request,
              Async<> (*handler)(Request, Arguments...),
              std::type_identity_t<Arguments>... arguments) {
  Request request(raw_request);
  std::unique_ptr<report::Call> call = request.time(cause);
  request.serve(handler(request, std::move(arguments)...), std::move(call));
}

/// Serves a request, and meters it as a metadata operation. A read or a write corrects that with
/// note_read() or note_write().
template <class... Arguments>
void serve(fuse_req_t raw_request, Async<> (*handler)(Request, Arguments...),
           std::type_identity_t<Arguments>... arguments) {
  serve_as(report::Cause::kMetadata, raw_request, handler, std::move(arguments)...);
}

// Each of these fills in its part of libfuse's table of callbacks.
void add_name_operations(fuse_lowlevel_ops& table);
void add_attribute_operations(fuse_lowlevel_ops& table);
void add_file_operations(fuse_lowlevel_ops& table);
void add_lock_operations(fuse_lowlevel_ops& table);

}  // namespace cistern::fuse

// Decides which requests from external clients a member of a persistent buffer serves. An *external
// client* is the worker of a job that is attached to the buffer.
//
// Such a worker runs as its job's user, and so may send anything. It is allowed only the requests
// that a mount makes, and only in its own name. If its job is attached to read, it is allowed only
// those that change nothing. Unless its user owns the buffer, the files' permissions are checked
// too.
#pragma once

#include "bbd/worker/access/extent_rights.hpp"
#include "bbd/worker/metadata/file_locks.hpp"

namespace cistern::access {

/// Each worker::Engine owns one. The constructor makes it the Rpc's handler for all requests from
/// external clients, and it passes those that it allows on to the member's Service.
class Authoriser {
 public:
  Authoriser(fabric::Rpc& rpc, const metadata::Shard& shard, const store::Store& store);

  /// Call it with each new list of external clients. If the set of attached jobs has changed, it
  /// drops the rights that have been cached.
  void set_clients(const ExternalClientList& list);

 private:
  /// Which clients may send a kind of request at all.
  struct Audience {
    /// Only those that are attached to write. Others get EROFS.
    bool writers_only = false;
    /// Only those whose user owns the buffer. Others get EPERM.
    bool owner_only = false;
  };
  struct Rule {
    Audience audience;
    /// Decodes a request's body, and checks it.
    std::function<Async<>(const ExternalClient&, ByteView)> check;
  };

  /// Adds the rule for one kind of request. `check` takes the user's Credentials and the request,
  /// and returns an Async<>. It is not called for the buffer's owner.
  template <class Request, class Check>
  void allow(Audience audience, Check check);
  /// Adds rules for requests that need no check of permissions.
  template <class... Requests>
  void allow_freely(Audience audience);
  /// Adds rules for requests that need the rights `wanted`, as in access(2), to their `inode`.
  template <class... Requests>
  void allow_with(Audience audience, uint32_t wanted);
  /// Adds rules for requests that have their own overload of check() below.
  template <class... Requests>
  void allow_checked(Audience audience);

  /// Checks an encoded request, and returns the encoded reply or refusal.
  Task<Bytes> serve(const ExternalClient& client, ByteView request);

  /// EACCES unless the user can reach the inode, and has all of the rights `wanted`.
  Async<> require(const Credentials& user, InodeId inode, uint32_t wanted);
  Async<> require_any_access(const Credentials& user, InodeId inode);
  Async<> check(const Credentials& user, const metadata::Create& request);
  Async<> check(const Credentials& user, const metadata::Commit& request);
  Async<> check(const Credentials& user, const metadata::Drive& request);
  Async<> check(const Credentials& user, const metadata::SetAttributes& request);
  Async<> check(const Credentials& user, const metadata::Locate& request);
  Async<> check(const Credentials& user, const metadata::Seek& request);
  Async<> check(const Credentials& user, const metadata::SetLock& request);
  Async<> check(const Credentials& user, const metadata::Publish& request);
  Async<> check(const Credentials& user, const metadata::Flush& request);
  Async<> check(const Credentials& user, const metadata::Allocate& request);
  Async<> check(const Credentials& user, const metadata::EndWriting& request);
  Async<> check(const Credentials& user, const store::AppendRemotely& request);
  Async<> check(const Credentials& user, const store::Reserve& request);
  Async<> check(const Credentials& user, const store::Read& request);
  Async<> check(const Credentials& user, const store::Release& request);
  Async<> check_write(const Credentials& user, InodeId file, std::vector<store::Extent> extents);
  Async<> check_steps(const Credentials& user, const metadata::Steps& steps);
  Async<> check_step(const Credentials& user, const metadata::SwapEntry& step, InodeId made);

  fabric::Rpc& rpc_;
  Permissions permissions_;
  ExtentRights extents_;
  /// The rules, by the request's kName. A request that has none is refused with EPERM.
  std::map<std::string_view, Rule> rules_;
  /// The jobs that are attached.
  std::set<BufferId> jobs_;
};

}  // namespace cistern::access

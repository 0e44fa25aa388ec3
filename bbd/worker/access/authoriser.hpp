// Decides which of its guests' requests a member of a persistent buffer serves.
//
// A guest runs as its job's user, and so may send anything. It gets only the requests that a mount
// makes, only in its own name, and only those that change nothing if it is attached to read. Unless
// its user owns the buffer, the files' permissions count too.
#pragma once

#include "bbd/worker/access/extent_rights.hpp"
#include "bbd/worker/metadata/file_locks.hpp"

namespace cistern::access {

class Authoriser {
 public:
  Authoriser(fabric::Rpc& rpc, const metadata::Shard& shard, const store::Store& store);

  /// Must be shown each new list.
  void admit(const ExternalClientList& list);

 private:
  /// Who may make a kind of request at all.
  struct Audience {
    bool writers_only = false;
    bool owner_only = false;
  };
  struct Rule {
    Audience audience;
    std::function<Async<>(const ExternalClient&, ByteView)> check;
  };

  /// `check` takes a user other than the buffer's owner and the request, and returns an Async<>.
  template <class Request, class Check>
  void allow(Audience audience, Check check);
  /// For requests that need no check.
  template <class... Requests>
  void allow_freely(Audience audience);
  /// For those that need `wanted` of their inode.
  template <class... Requests>
  void allow_with(Audience audience, uint32_t wanted);
  /// For those that have a check of their own below.
  template <class... Requests>
  void allow_checked(Audience audience);

  Task<Bytes> serve(const ExternalClient& external_client, ByteView request);

  Async<> require(const Credentials& user, InodeId inode, uint32_t wanted);
  Async<> require_open(const Credentials& user, InodeId inode);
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
  Async<> check(const Credentials& user, const store::Append& request);
  Async<> check(const Credentials& user, const store::Reserve& request);
  Async<> check(const Credentials& user, const store::Read& request);
  Async<> check(const Credentials& user, const store::Release& request);
  Async<> check_write(const Credentials& user, InodeId file, std::vector<store::Extent> extents);
  Async<> check_steps(const Credentials& user, const metadata::Steps& steps);
  Async<> check_step(const Credentials& user, const metadata::SwapEntry& step, InodeId made);

  fabric::Rpc& rpc_;
  Permissions permissions_;
  ExtentRights extents_;
  /// By the request's name. Any other is refused.
  std::map<std::string_view, Rule> rules_;
  std::set<BufferId> jobs_;
};

}  // namespace cistern::access

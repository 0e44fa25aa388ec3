// Decides which of its guests' requests a member of a persistent buffer serves.
//
// A guest runs as its job's user, and so may send anything. It gets only the requests that a mount
// makes, only in its own name, and only those that change nothing if it is attached to read. Unless
// its user owns the buffer, the files' permissions count too.
#pragma once

#include "bbd/access/extent_rights.hpp"
#include "bbd/meta/file_locks.hpp"

namespace cistern::access {

class Authoriser {
 public:
  Authoriser(fabric::Rpc& rpc, const meta::Shard& shard, const store::Store& store);

  /// Must be shown each new list.
  void admit(const GuestList& list);

 private:
  /// Who may make a kind of request at all.
  struct Audience {
    bool writers_only = false;
    bool owner_only = false;
  };
  struct Rule {
    Audience audience;
    std::function<Async<>(const GuestEntry&, ByteView)> check;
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

  Task<Bytes> serve(const GuestEntry& guest, ByteView request);

  Async<> require(const Credentials& user, InodeId inode, uint32_t wanted);
  Async<> require_open(const Credentials& user, InodeId inode);
  Async<> check(const Credentials& user, const meta::Create& request);
  Async<> check(const Credentials& user, const meta::Commit& request);
  Async<> check(const Credentials& user, const meta::Drive& request);
  Async<> check(const Credentials& user, const meta::SetAttributes& request);
  Async<> check(const Credentials& user, const meta::Locate& request);
  Async<> check(const Credentials& user, const meta::Seek& request);
  Async<> check(const Credentials& user, const meta::SetLock& request);
  Async<> check(const Credentials& user, const meta::Publish& request);
  Async<> check(const Credentials& user, const meta::Flush& request);
  Async<> check(const Credentials& user, const meta::Allocate& request);
  Async<> check(const Credentials& user, const meta::EndWriting& request);
  Async<> check(const Credentials& user, const store::Append& request);
  Async<> check(const Credentials& user, const store::Reserve& request);
  Async<> check(const Credentials& user, const store::Read& request);
  Async<> check(const Credentials& user, const store::Release& request);
  Async<> check_write(const Credentials& user, InodeId file, std::vector<store::Extent> extents);
  Async<> check_steps(const Credentials& user, const meta::Steps& steps);
  Async<> check_step(const Credentials& user, const meta::SwapEntry& step, InodeId made);

  fabric::Rpc& rpc_;
  Permissions permissions_;
  ExtentRights extents_;
  /// By the request's name. Any other is refused.
  std::map<std::string_view, Rule> rules_;
  std::set<BufferId> jobs_;
};

}  // namespace cistern::access

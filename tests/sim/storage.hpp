// Backing storage as NFS and Lustre show it: one server, and on each node a client with caches.
//
// The server is a real directory. A client is as stale as stage::Tree allows: it remembers what a
// name meant, and goes on using that file or directory after another node has renamed it, and it
// remembers sizes. The server can stall, and can drop writes and say so only when the file is
// closed.
#pragma once

#include <list>
#include <map>

#include "tests/fakes/fake_buffer.hpp"
#include "tests/fakes/guarded_tree.hpp"
#include "tests/sim/mortal.hpp"

namespace cistern::sim {

/// What one node's client remembers, by the path that it was asked for.
struct ClientCache {
  struct Entry {
    /// Where the file or directory is now.
    Location place;
    /// Of a file that was not written through this client.
    std::optional<uint64_t> size;
    Instant until;
  };
  std::map<Location, Entry, std::less<>> entries;
};

struct Server {
  /// Follows a rename, or with an empty `to` a removal, in every client's cache.
  void note_move(const Location& from, const Location& to);

  fakes::Scratch directory;
  /// Until then no call is answered; and writes are dropped, as over a quota.
  Instant stalled_until{};
  Instant full_until{};
  /// For how long clients believe what they have been told.
  Duration cache_timeout = 30s;
  std::list<ClientCache> caches;
};

/// Backing storage, as one process sees it through its node's client.
class ClientTree final : public fakes::GuardedTree {
 public:
  ClientTree(Life& life, Server& server, ClientCache& cache);

  /// As the kernel does for a process that has died.
  void drop_locks();

  Async<stage::Info> stat(const Location& path, stage::Links links) override;
  Async<std::vector<std::string>> list(const Location& path) override;
  Async<std::unique_ptr<stage::Listing>> scan(const Location& path) override;
  Async<std::string> read_symlink(const Location& path) override;
  Async<std::unique_ptr<stage::File>> open(const Location& path, stage::OpenMode access) override;
  Async<std::unique_ptr<stage::File>> open_part(const stage::Copy& copy, Range range) override;
  Task<> load(std::span<stage::Payload> payloads) override;
  Async<std::unique_ptr<stage::File>> lock(const Location& path) override;
  Task<> revalidate(const Location& path) override;

  Async<> make_directory(const Location& path) override;
  Async<> make_symlink(const std::string& target, const Location& path) override;
  Async<> link(const Location& existing, const Location& path) override;
  Async<> stamp(const Location& path, const stage::Info& info) override;
  Async<> rename(const Location& from, const Location& to) override;
  Async<> exchange(const Location& one, const Location& other) override;
  Async<> remove(const Location& path) override;

 private:
  class File;
  /// Whether a path's last name may come from the cache too.
  enum class Last : uint8_t { kFresh, kCached };

  Async<> guard(Async<> change) override;
  /// Waits as a request to the server does.
  Task<> travel();
  /// The same before a change, which the process may not live to make.
  Async<> begin_change();

  /// Where the client takes a path to lead. It remembers each directory on the way.
  Location resolve(const Location& path, Last last = Last::kFresh);
  void forget(const Location& path);
  void remember(const Location& path, const Location& place, std::optional<uint64_t> size);
  /// Calls the server with resolved paths, and again without the cache if it does not find them.
  template <class Call>
  auto through_cache(const Location& path, Last last, Call call);
  template <class Call>
  Status through_cache(const Location& one, const Location& other, Call call);

  Life& life_;
  Server& server_;
  ClientCache& cache_;
  std::vector<std::weak_ptr<std::unique_ptr<stage::File>>> locks_;
};

}  // namespace cistern::sim

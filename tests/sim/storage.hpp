// Simulated backing storage that behaves as NFS and Lustre do: one server, and on each node a
// client with caches.
//
// The server is a real directory. A client is as stale as stage::Tree allows. It remembers sizes
// and what each name referred to, and goes on using that file or directory after another node has
// renamed it. The server can stall, and can drop writes and report that only when the file is
// closed.
#pragma once

#include <list>
#include <map>

#include "tests/fakes/fake_buffer.hpp"
#include "tests/fakes/guarded_tree.hpp"
#include "tests/sim/mortal.hpp"

namespace cistern::sim {

/// What one node's client has cached, by the path that was looked up. It outlasts the node's
/// workers, and is emptied by a power cut.
struct ClientCache {
  struct Entry {
    /// Where the file or directory is on the server. This follows renames, as a file handle does.
    Location resolved;
    /// The cached size, at which reads stop. Empty for a file that was written through this client.
    std::optional<uint64_t> size;
    /// When the entry expires.
    Instant until;
  };
  std::map<Location, Entry, std::less<>> entries;
};

/// The file server. The Site owns one, which all of its jobs share.
struct Server {
  /// Updates every client's entries after a rename, or after a removal if `to` is empty.
  void note_move(const Location& from, const Location& to);

  fakes::Scratch directory;
  /// No call is answered until this time.
  Instant stalled_until{};
  /// Until this time each write loses its second half, and closing its file gives EDQUOT.
  Instant full_until{};
  /// How long a client's entries stay valid.
  Duration cache_timeout = 30s;
  /// One cache for each node of each job.
  std::list<ClientCache> caches;
};

/// Backing storage as one process sees it through its node's client. Each Process owns one.
class ClientTree final : public fakes::GuardedTree {
 public:
  ClientTree(MortalClock& clock, Server& server, ClientCache& cache);

  /// Releases all locks taken through this tree, as the kernel does when a process dies.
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
  Async<> set_attributes(const Location& path, const stage::Info& info) override;
  Async<> rename(const Location& from, const Location& to) override;
  Async<> exchange(const Location& one, const Location& other) override;
  Async<> remove(const Location& path) override;

 private:
  class File;
  /// Whether the last name in a path may come from the cache, as the directories above it may.
  enum class Last : uint8_t { kFresh, kCached };

  Async<> guard(Async<> change) override;
  /// Waits for the latency of one request to the server, and for any stall to end.
  Task<> await_server();
  /// Waits for the server, and then takes an I/O step. EIO if the process dies at that step.
  Async<> begin_change();

  /// Returns where the client believes that `path` leads, and caches each directory on the way.
  Location resolve(const Location& path, Last last = Last::kFresh);
  void forget(const Location& path);
  void remember(const Location& path, const Location& resolved, std::optional<uint64_t> size);
  /// Makes `call` with the resolved path. After ENOENT, makes it again without the cache.
  template <class Call>
  auto through_cache(const Location& path, Last last, Call call);
  template <class Call>
  Status through_cache(const Location& one, const Location& other, Call call);

  MortalClock& clock_;
  Server& server_;
  ClientCache& cache_;
  std::vector<std::weak_ptr<std::unique_ptr<stage::File>>> locks_;
};

}  // namespace cistern::sim

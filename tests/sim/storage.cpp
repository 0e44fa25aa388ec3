#include "tests/sim/storage.hpp"

#include <sys/stat.h>

#include "common/base/text.hpp"
#include "stage/posix/posix_tree.hpp"

namespace cistern::sim {
namespace {

/// The server's calls take no time, so that none is half done when a cache is brought up to date.
InlinePool& at_once() {
  static InlinePool pool;
  return pool;
}

void forget_below(ClientCache& cache, const Location& path) {
  std::erase_if(cache.entries, [&](const auto& entry) { return is_within(entry.first, path); });
}

}  // namespace

void Server::note_move(const Location& from, const Location& to) {
  for (ClientCache& cache : caches) {
    // A handle to what has been removed is stale, which makes its client look again.
    std::erase_if(cache.entries, [&](const auto& entry) {
      return is_within(entry.second.resolved, to.empty() ? from : to);
    });
    for (auto& [path, entry] : cache.entries) {
      if (is_within(entry.resolved, from)) entry.resolved = entry.resolved.rebased(from, to);
    }
  }
}

class ClientTree::File final : public stage::File {
 public:
  File(ClientTree& tree, std::unique_ptr<stage::File> file, uint64_t known_size = UINT64_MAX)
      : real(std::make_shared<std::unique_ptr<stage::File>>(std::move(file))),
        tree_(tree),
        known_size_(known_size) {}

  Async<size_t> read(uint64_t offset, ByteSpan into) override {
    co_await tree_.await_server();
    const uint64_t left = known_size_ - std::min(known_size_, offset);
    co_return co_await (*real)->read(offset, into.first(std::min(left, into.size())));
  }
  Async<> write(uint64_t offset, ByteView bytes) override {
    CO_TRY(co_await tree_.begin_change());
    const bool dropped = tree_.clock_.now() < tree_.server_.full_until;
    if (dropped) late_ = fail(EDQUOT);
    co_return co_await (*real)->write(offset, dropped ? bytes.first(bytes.size() / 2) : bytes);
  }
  Async<> resize(uint64_t size) override { return tree_.guard((*real)->resize(size)); }
  Async<> sync() override { return tree_.guard((*real)->sync()); }
  Async<> close() override {
    co_await tree_.await_server();
    CO_TRY(co_await (*real)->close());
    co_return late_;
  }

  std::shared_ptr<std::unique_ptr<stage::File>> real;

 private:
  ClientTree& tree_;
  uint64_t known_size_;
  Status late_ = kDone;
};

ClientTree::ClientTree(MortalClock& clock, Server& server, ClientCache& cache)
    : GuardedTree(stage::make_posix_tree(at_once())),
      clock_(clock),
      server_(server),
      cache_(cache) {}

void ClientTree::drop_locks() {
  for (const auto& lock : locks_) {
    if (const auto held = lock.lock()) *held = nullptr;
  }
}

Task<> ClientTree::await_server() {
  const Instant now = clock_.now();
  co_await sleep_for(clock_, std::max(server_.stalled_until, now) - now + clock_.latency());
}

Async<> ClientTree::begin_change() {
  co_await await_server();
  co_return clock_.step();
}

Async<> ClientTree::guard(Async<> change) {
  CO_TRY(co_await begin_change());
  co_return co_await change;
}

Location ClientTree::resolve(const Location& path, Last last) {
  const std::string top = server_.directory / "";
  if (path.text().size() <= top.size() || !path.text().starts_with(top)) return path;
  const auto known = cache_.entries.find(path);
  if (last == Last::kCached && known != cache_.entries.end() && known->second.until > clock_.now())
    return known->second.resolved;
  const Location parent = parent_of(path);
  const Location directory = resolve(parent, Last::kCached);
  const auto has = cache_.entries.find(parent);
  struct stat found{};
  if (parent.text().size() > top.size() &&
      (has == cache_.entries.end() || has->second.until <= clock_.now()) &&
      ::lstat(directory.c_str(), &found) == 0 && S_ISDIR(found.st_mode)) {
    remember(parent, directory, {});
  }
  return join_path(directory, name_of(path));
}

void ClientTree::forget(const Location& path) {
  for (Location name = path; name.text().size() > 1; name = parent_of(name))
    cache_.entries.erase(name);
}

void ClientTree::remember(const Location& path, const Location& resolved,
                          std::optional<uint64_t> size) {
  const auto known = cache_.entries.find(path);
  if (known != cache_.entries.end() && known->second.resolved != resolved)
    forget_below(cache_, path);
  cache_.entries[path] = {resolved, size, clock_.now() + server_.cache_timeout};
}

template <class Call>
auto ClientTree::through_cache(const Location& path, Last last, Call call) {
  const Location resolved = resolve(path, last);
  auto result = call(resolved);
  if (result.code() != ENOENT || resolved == path) return result;
  forget(path);
  return call(path);
}

template <class Call>
Status ClientTree::through_cache(const Location& one, const Location& other, Call call) {
  Status result = call(resolve(one), resolve(other));
  if (result.code() != ENOENT) return result;
  forget(one);
  forget(other);
  return call(one, other);
}

Task<> ClientTree::revalidate(const Location& path) {
  co_await await_server();
  forget(path);
}

Async<stage::Info> ClientTree::stat(const Location& path, stage::Links links) {
  co_await await_server();
  co_return through_cache(path, Last::kFresh, [&](const Location& resolved) {
    auto found = run_blocking(real().stat(resolved, links));
    if (!found || links == stage::Links::kKeep) cache_.entries.erase(path);
    if (found && found->kind != stage::Kind::kSymlink) remember(path, resolved, found->size);
    return found;
  });
}

Async<std::vector<std::string>> ClientTree::list(const Location& path) {
  co_await await_server();
  cache_.entries.erase(path);
  co_return through_cache(path, Last::kFresh, [this](const Location& resolved) {
    return run_blocking(real().list(resolved));
  });
}

Async<std::unique_ptr<stage::Listing>> ClientTree::scan(const Location& path) {
  co_await await_server();
  cache_.entries.erase(path);
  co_return through_cache(path, Last::kFresh, [this](const Location& resolved) {
    return run_blocking(real().scan(resolved));
  });
}

Async<std::string> ClientTree::read_symlink(const Location& path) {
  co_await await_server();
  co_return through_cache(path, Last::kFresh, [this](const Location& resolved) {
    return run_blocking(real().read_symlink(resolved));
  });
}

Async<std::unique_ptr<stage::File>> ClientTree::open(const Location& path, stage::OpenMode access) {
  co_await await_server();
  const bool creates = access == stage::OpenMode::kCreate;
  if (creates) CO_TRY(clock_.step());
  uint64_t size = UINT64_MAX;
  const auto open_there = [&](const Location& resolved) {
    auto opened = run_blocking(real().open(resolved, access));
    const auto known = cache_.entries.find(path);
    const bool cached = known != cache_.entries.end() && known->second.until > clock_.now();
    if (opened && cached && access == stage::OpenMode::kRead) {
      size = known->second.size.value_or(UINT64_MAX);
    } else if (opened) {
      remember(path, resolved, {});
    }
    return opened;
  };
  CO_TRY_LET(file, through_cache(path, creates ? Last::kFresh : Last::kCached, open_there));
  co_return std::unique_ptr<stage::File>(std::make_unique<File>(*this, std::move(file), size));
}

/// This and load() bypass the cache, since the real ones check the opened file against the Copy.
Async<std::unique_ptr<stage::File>> ClientTree::open_part(const stage::Copy& copy, Range range) {
  co_await await_server();
  CO_TRY_LET(file, co_await real().open_part(copy, range));
  co_return std::unique_ptr<stage::File>(std::make_unique<File>(*this, std::move(file)));
}

Task<> ClientTree::load(std::span<stage::Payload> payloads) {
  co_await await_server();
  co_await real().load(payloads);
}

Async<std::unique_ptr<stage::File>> ClientTree::lock(const Location& path) {
  CO_TRY(co_await begin_change());
  CO_TRY_LET(file, through_cache(path, Last::kFresh, [this](const Location& resolved) {
               return run_blocking(real().lock(resolved));
             }));
  cache_.entries.erase(path);
  auto locked = std::make_unique<File>(*this, std::move(file));
  locks_.emplace_back(locked->real);
  co_return std::unique_ptr<stage::File>(std::move(locked));
}

Async<> ClientTree::make_directory(const Location& path) {
  CO_TRY(co_await begin_change());
  co_return through_cache(path, Last::kFresh, [&](const Location& resolved) {
    Status made = run_blocking(real().make_directory(resolved));
    if (made) remember(path, resolved, {});
    return made;
  });
}

Async<> ClientTree::make_symlink(const std::string& target, const Location& path) {
  CO_TRY(co_await begin_change());
  co_return through_cache(path, Last::kFresh, [&](const Location& resolved) {
    return run_blocking(real().make_symlink(target, resolved));
  });
}

Async<> ClientTree::link(const Location& existing, const Location& path) {
  CO_TRY(co_await begin_change());
  cache_.entries.erase(path);
  co_return through_cache(existing, path, [this](const Location& from, const Location& to) {
    return run_blocking(real().link(from, to));
  });
}

Async<> ClientTree::set_attributes(const Location& path, const stage::Info& info) {
  CO_TRY(co_await begin_change());
  co_return through_cache(path, Last::kCached, [&](const Location& resolved) {
    return run_blocking(real().set_attributes(resolved, info));
  });
}

Async<> ClientTree::rename(const Location& from, const Location& to) {
  CO_TRY(co_await begin_change());
  co_return through_cache(from, to, [&](const Location& source, const Location& target) {
    Status moved = run_blocking(real().rename(source, target));
    if (!moved || source == target) return moved;
    forget_below(cache_, from);
    forget_below(cache_, to);
    server_.note_move(source, target);
    return moved;
  });
}

Async<> ClientTree::exchange(const Location& one, const Location& other) {
  CO_TRY(co_await begin_change());
  co_return through_cache(one, other, [&](const Location& first, const Location& second) {
    Status swapped = run_blocking(real().exchange(first, second));
    if (!swapped) return swapped;
    forget_below(cache_, one);
    forget_below(cache_, other);
    const Location aside = Location::file_system("/aside");
    server_.note_move(first, aside);
    server_.note_move(second, first);
    server_.note_move(aside, second);
    return swapped;
  });
}

Async<> ClientTree::remove(const Location& path) {
  CO_TRY(co_await begin_change());
  co_return through_cache(path, Last::kFresh, [&](const Location& resolved) {
    Status removed = run_blocking(real().remove(resolved));
    if (removed) forget_below(cache_, path);
    if (removed) server_.note_move(resolved, {});
    return removed;
  });
}

}  // namespace cistern::sim

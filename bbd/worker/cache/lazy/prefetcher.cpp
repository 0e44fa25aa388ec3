#include "bbd/worker/cache/lazy/prefetcher.hpp"

#include <algorithm>

namespace cistern::lazy {
namespace {

constexpr size_t kFilesPerLoad = 256;
constexpr uint32_t kMaxLoads = 16;
constexpr Duration kShortestPause = 1s;
constexpr Duration kLongestPause = 60s;

}  // namespace

Prefetcher::Prefetcher(Clock& clock, fabric::Rpc& rpc, metadata::Shard& shard, Fetcher& fetcher,
                       Loader& loader)
    : rpc_(rpc),
      shard_(shard),
      fetcher_(fetcher),
      loader_(loader),
      permits_(clock, std::min(rpc.node_count() + 1, kMaxLoads)),
      loads_(clock),
      stopping_(clock),
      next_worker_(raw(rpc.self())) {}

void Prefetcher::start() {
  if (!std::exchange(started_, true)) detach(work());
}

void Prefetcher::stop() {
  stopped_ = true;
  stopping_.notify_all();
}

Task<> Prefetcher::work() {
  for (Duration pause = kShortestPause; !stopped_; pause = std::min(2 * pause, kLongestPause)) {
    stalled_ = false;
    co_await load_all();
    co_await loads_.join();
    if (is_done()) co_return;
    co_await stopping_.wait_for(pause, [this] { return stopped_; });
  }
}

std::vector<InodeId> Prefetcher::next_files(std::string& path) const {
  const metadata::Sources::ByPath& all = shard_.state().sources.by_path();
  std::vector<InodeId> files;
  for (auto next = all.upper_bound(path);
       next != all.end() && (files.size() < kFilesPerLoad || next->first == path); ++next) {
    files.push_back(next->second);
    path = next->first;
  }
  return files;
}

Task<> Prefetcher::load_all() {
  const uint64_t chunk_bytes = fetcher_.chunk_bytes();
  std::string path;
  for (auto files = next_files(path); !files.empty(); files = next_files(path)) {
    std::vector<Chunk> chunks;
    uint64_t bytes = 0;
    for (const InodeId file : files) {
      for (uint64_t at = 0; !fetcher_.has_failed(file); at += chunk_bytes) {
        if (stopped_ || stalled_) co_return;
        const std::optional<Chunk> chunk = fetcher_.next_unstaged(file, at, UINT64_MAX);
        if (!chunk) break;
        at = chunks.emplace_back(*chunk).offset;
        bytes += std::min(chunk_bytes, shard_.state().inodes.at(file).attributes.size - at);
        if (bytes < chunk_bytes / 2) continue;
        auto sending = send(std::exchange(chunks, {}), std::exchange(bytes, 0));
        co_await sending;
      }
    }
    if (!chunks.empty()) co_await send(std::move(chunks), bytes);
  }
}

Task<> Prefetcher::send(std::vector<Chunk> chunks, uint64_t bytes) {
  Semaphore::Permit permit = co_await permits_.acquire();
  const Status permitted = co_await loader_.throttle(bytes, true);
  if (!permitted) stalled_ = true;
  if (permitted && !stopped_) loads_.spawn(load(std::move(chunks), std::move(permit)));
}

Task<> Prefetcher::load(std::vector<Chunk> chunks, [[maybe_unused]] Semaphore::Permit permit) {
  const Status loaded = co_await fetcher_.load(chunks, NodeId{next_worker_++ % rpc_.node_count()});
  const auto has_failed = [this](Chunk chunk) { return fetcher_.has_failed(chunk.inode); };
  if (!loaded && std::ranges::none_of(chunks, has_failed)) stalled_ = true;
}

bool Prefetcher::is_done() const {
  return std::ranges::all_of(shard_.state().sources.by_path(), [this](const auto& entry) {
    return fetcher_.has_failed(entry.second) ||
           !fetcher_.next_unstaged(entry.second, 0, UINT64_MAX);
  });
}

}  // namespace cistern::lazy

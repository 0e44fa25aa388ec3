#include "bbd/meta/recent_writes.hpp"

#include <algorithm>

namespace cistern::meta {
namespace {

constexpr size_t kMaxWritesPerFile = 32'768;

}  // namespace

void RecentWrites::note(const Attributes& file, Asker writer, Stretch range) {
  if (range.begin >= range.end || !orphans_.is_held_by_others(file.inode, writer)) return;
  auto& [writes, previous_writer_ns] = files_[file.inode];
  if (!writes.empty() && writes.back().writer != writer)
    previous_writer_ns = writes.back().contents_ns;
  if (writes.size() == kMaxWritesPerFile) shorten(writes);
  writes.push_back({range, file.contents_ns, writer});
}

void RecentWrites::note_close(InodeId inode) {
  if (files_.contains(inode) && !orphans_.is_held_by_others(inode, std::nullopt))
    files_.erase(inode);
}

bool RecentWrites::conflicts(InodeId inode, Asker node, Stretch range, int64_t since_ns) const {
  if (last_by_others(inode, node) <= since_ns) return false;
  const std::vector<Write>& writes = files_.at(inode).writes;
  const auto later = std::ranges::upper_bound(writes, since_ns, {}, &Write::contents_ns);
  return std::any_of(later, writes.end(), [&](const Write& write) {
    return write.writer != node && write.range.begin < range.end && range.begin < write.range.end;
  });
}

int64_t RecentWrites::last_by_others(InodeId inode, Asker node) const {
  const auto file = files_.find(inode);
  if (file == files_.end()) return 0;
  const Write& last = file->second.writes.back();
  return last.writer == node ? file->second.previous_writer_ns : last.contents_ns;
}

/// Joins the writes of the older half: those of one node that touch and, if that is not enough, all
/// of them. They then seem larger and later than they were, so no conflict is missed.
void RecentWrites::shorten(std::vector<Write>& writes) {
  const auto middle = writes.begin() + (std::ssize(writes) / 2);
  const int64_t newest_ns = std::prev(middle)->contents_ns;
  std::ranges::sort(writes.begin(), middle, {}, [](const Write& one) { return one.range.begin; });
  std::vector<Write> joined;
  Write all{writes.front().range, newest_ns, writes.front().writer};
  for (const Write& write : std::span(writes.begin(), middle)) {
    all.range.end = std::max(all.range.end, write.range.end);
    if (write.writer != all.writer) all.writer.reset();
    if (joined.empty() || joined.back().writer != write.writer ||
        joined.back().range.end < write.range.begin) {
      joined.push_back({write.range, newest_ns, write.writer});
    }
    joined.back().range.end = std::max(joined.back().range.end, write.range.end);
  }
  if (joined.size() > kMaxWritesPerFile / 4) joined = {all};
  joined.insert(joined.end(), middle, writes.end());
  writes = std::move(joined);
}

}  // namespace cistern::meta

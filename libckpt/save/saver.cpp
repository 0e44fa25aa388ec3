#include "libckpt/save/saver.hpp"

#include <fcntl.h>

#include <algorithm>

#include "common/text.hpp"
#include "libckpt/format/hdf5_files.hpp"

namespace cistern::ckpt {
namespace {

/// How much of a part that is larger than the arena is handed over at a time.
constexpr uint64_t kStreamBytes = 32 * kMiB;
/// Faulting pages in holds up the application's own mmap calls, so it goes in steps.
constexpr uint64_t kWarmStepBytes = 8 * kMiB;

struct PartLayout {
  std::vector<Layout> layouts;
  std::vector<uint64_t> offsets;
  uint64_t bytes = 0;
};

std::string summary_at(const std::vector<Layout>& layouts, size_t index) {
  if (index >= layouts.size()) return "nothing more";
  const Layout& layout = layouts[index];
  return fmt::format("{} as {}", quote(layout.name), describe(layout.element().name, layout.shape));
}

Status check_alike(const PartLayout& first, const PartLayout& other, uint32_t rank) {
  const auto identity = [](const Layout& one) { return std::tie(one.name, one.type, one.shape); };
  const auto [mine, theirs] =
      std::ranges::mismatch(first.layouts, other.layouts, {}, identity, identity);
  if (mine == first.layouts.end() && theirs == other.layouts.end()) return kDone;
  const auto index = static_cast<size_t>(mine - first.layouts.begin());
  return fail(EINVAL, "the ranks disagree: rank 0 protects {} where rank {} protects {}",
              summary_at(first.layouts, index), rank, summary_at(other.layouts, index));
}

/// Joins what each rank protects, which must differ only in the blocks. Returns the parts' bytes.
Result<uint64_t> combine(const std::vector<Bytes>& ranks, std::vector<SavedRegion>& regions) {
  TRY_LET(first, wire::decode<PartLayout>(ranks.front()));
  for (const Layout& layout : first.layouts) {
    regions.push_back({layout.name, std::string(layout.element().name), layout.shape, {}});
  }
  uint64_t bytes = 0;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    TRY_LET(part, wire::decode<PartLayout>(ranks[rank]));
    TRY(check_alike(first, part, rank));
    bytes += part.bytes;
    for (size_t i = 0; i < regions.size(); ++i) {
      Box& block = part.layouts[i].block;
      regions[i].blocks.push_back(
          {rank, part.offsets[i], std::move(block.offset), std::move(block.count)});
    }
  }
  return bytes;
}

}  // namespace

Saver::Saver(Group& group, Depot& depot, Stream stream, uint64_t sequence, SaveLimits limits)
    : group_(group),
      depot_(depot),
      limits_(limits),
      part_{std::move(stream), sequence, 0, group.rank()},
      arena_(limits.arena_bytes) {}

// NOLINTNEXTLINE(bugprone-exception-escape): Result::code reads only an error that is there.
Saver::~Saver() {
  warming_ = false;
  std::ignore = background_.finish();
  std::ignore = await_part();
}

void Saver::warm_up(std::span<const Region> regions) {
  if (pending_ || warming_.exchange(true)) return;
  uint64_t bytes = 0;
  for (const Region& region : regions) bytes += region.layout.bytes();
  background_.start([this, wanted = std::min(bytes, arena_.limit())] {
    for (uint64_t ready = 0; ready < wanted && warming_;) {
      ready = std::min(ready + kWarmStepBytes, wanted);
      if (!arena_.reserve(ready)) break;  // The save will say so.
    }
    return kDone;
  });
}

/// The capture faults in the rest, and a deferred one does so behind the application too.
void Saver::stop_warming() {
  if (warming_.exchange(false)) std::ignore = background_.finish();
}

Status Saver::await_captured() {
  if (warming_) return std::exchange(unreported_, kDone);  // Nothing has been saved since.
  TRY(background_.finish());
  return std::exchange(unreported_, kDone);
}

Status Saver::await_stored() {
  TRY(await_captured());
  return await_part();
}

void Saver::settle() { unreported_ = await_stored(); }

Status Saver::save(const Result<std::vector<Region>>& regions, int64_t version) {
  TRY(begin(Call::kSave, regions, version));
  const Stalled stalled = depot_.stall(false);
  // The parts are handed over only after every rank has copied, or storing the first would take CPU
  // and memory bandwidth from the last one's copy.
  const Status captured = group_.agree(capture(*regions));
  // No rank returns before all have handed over, so one that has returned may die at once.
  const Status handed = group_.agree(finish_capture(captured));
  return captured ? handed : captured;
}

Status Saver::save_deferred(Result<std::vector<Region>> regions, int64_t version) {
  TRY(begin(Call::kSaveDeferred, regions, version));
  background_.start([this, taken = std::move(*regions)] { return finish_capture(capture(taken)); });
  return kDone;
}

Status Saver::begin(Call call, const Result<std::vector<Region>>& regions, int64_t version) {
  stop_warming();
  Status ready = await_stored();
  if (ready) {
    const Result<bool> changed = regions ? image_.lay_out(*regions) : regions.error();
    if (!changed || *changed) described_ = false;
    ready = status_of(changed);
  }
  TRY_LET(undescribed, group_.begin(call, {ready, version, "the version", described_ ? 0 : 1}));
  if (undescribed != 0) {
    described_ = false;
    const auto ranks =
        group_.gather(wire::encode(PartLayout{image_.layouts(), image_.offsets(), image_.size()}));
    TRY_LET(bytes, group_.from_first([&] { return describe_layout(ranks); }));
    save_bytes_ = bytes;
    described_ = true;
  }
  ++part_.sequence;
  part_.version = version;
  return kDone;
}

Result<uint64_t> Saver::describe_layout(const std::vector<Bytes>& ranks) {
  Manifest manifest{.name = part_.stream.name, .ranks = group_.size()};
  TRY_LET(bytes, combine(ranks, manifest.regions));
  if (limits_.capacity_bytes && bytes > *limits_.capacity_bytes) {
    return fail(
        ENOSPC,
        "a save of {} needs {}, and the buffer holds {} of saves; raise capacity= to hold three",
        quote(manifest.name), format_size(bytes), format_size(*limits_.capacity_bytes));
  }
  TRY_LET(index, make_index(manifest.regions));
  index_ = std::move(index);
  draft_ = wire::encode(manifest);
  return bytes;
}

Status Saver::capture(std::span<const Region> regions) {
  TRY(stream_head(regions));
  TRY_LET(tail, arena_.reserve(image_.size() - tail_offset_));
  image_.copy(regions, tail_offset_, tail);
  return kDone;
}

/// What the arena cannot hold goes through it first, while the caller waits.
Status Saver::stream_head(std::span<const Region> regions) {
  for (tail_offset_ = 0; image_.size() - tail_offset_ > arena_.limit();) {
    const uint64_t excess = image_.size() - tail_offset_ - arena_.limit();
    TRY_LET(window, arena_.reserve(std::min({divide_up(excess, kChunkBytes) * kChunkBytes,
                                             kStreamBytes, arena_.limit()})));
    image_.copy(regions, tail_offset_, window);
    TRY(hand_over({.part = part_,
                   .part_count = group_.size(),
                   .ranges = {{part_name(part_.rank), tail_offset_, 0, window.size()}},
                   .last = false}));
    if (const Status stored = await_part(); !stored) {
      return stored.error().within(fmt::format("version {} of {}, which needs {}, was not stored",
                                               part_.version, quote(part_.stream.name),
                                               format_size(save_bytes_)));
    }
    tail_offset_ += window.size();
  }
  return kDone;
}

/// A capture that failed is handed over too, so that what the other ranks stored is removed.
Status Saver::finish_capture(const Status& captured) {
  CapturePart request{.part = part_, .part_count = group_.size(), .captured = captured};
  if (captured) {
    request.ranges.push_back(
        {part_name(part_.rank), tail_offset_, 0, image_.size() - tail_offset_});
    if (group_.rank() == 0) request.captured = attach(request, kIndexName, bytes_of(index_));
    if (group_.rank() == 0 && request.captured)
      request.captured = attach(request, kDraftName, draft_);
  }
  if (request.captured) return hand_over(request);
  request.ranges.clear();
  if (!pending_ && arena_.reserve(0) && hand_over(request)) std::ignore = await_part();
  return request.captured;
}

Result<std::string> Saver::begin_files(const Status& ready, int64_t version,
                                       const OpenedStream& opened) {
  stop_warming();
  const Status stored = await_stored();
  TRY(group_.begin(Call::kBeginSave, {stored ? ready : stored, version, "the version"}));
  ++part_.sequence;
  part_.version = version;
  std::string directory = depot_.arrival_directory(opened, part_);
  // The draft comes first, so that the save fails if anything clears the directory before its end.
  const Status made = group_.from_first([&]() -> Status {
    TRY(make_directories(directory));
    TRY_LET(draft, open_file(join_path(directory, kDraftName), O_WRONLY | O_CREAT | O_EXCL, 0600));
    return write_at(draft.get(), 0,
                    wire::encode(Manifest{
                        .kind = kFilesKind, .name = part_.stream.name, .ranks = group_.size()}));
  });
  TRY(made);
  return directory;
}

Status Saver::commit_files() {
  return group_.from_first([&]() -> Status {
    TRY(arena_.reserve(0));
    return hand_over({.part = part_, .part_count = 1, .adopts_files = true});
  });
}

void Saver::discard_files(const OpenedStream& opened) {
  if (group_.rank() == 0) depot_.discard(opened, part_);
}

/// Puts a small file into the arena, after the request's other ranges.
Status Saver::attach(CapturePart& request, const char* name, ByteView contents) {
  const std::vector<ArenaRange>& ranges = request.ranges;
  const uint64_t offset = ranges.empty() ? 0 : ranges.back().arena_offset + ranges.back().size;
  request.ranges.push_back({name, 0, offset, contents.size()});
  return write_at(arena_.fd(), offset, contents);
}

Status Saver::hand_over(const CapturePart& request) {
  Status taken = depot_.hand_over(request, arena_.fd());
  pending_ = taken || taken.code() == ENOTCONN;
  return taken;
}

Status Saver::await_part() {
  if (!pending_) return kDone;
  Status stored = depot_.await_part(part_);
  // A worker that does not answer may yet read the arena, which must stay as it is until it does.
  pending_ = stored.code() == ENOTCONN;
  return stored;
}

}  // namespace cistern::ckpt

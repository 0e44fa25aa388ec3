#include "libckpt/save/saver.hpp"

#include <fcntl.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "libckpt/format/hdf5_files.hpp"
#include "stage/posix/posix_tree.hpp"

namespace cistern::ckpt {
namespace {

/// How much of a part that is larger than the arena is handed over at a time.
constexpr uint64_t kWindowBytes = 32 * kMiB;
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

Saver::Saver(Group& group, Backend& backend, CheckpointSet checkpoint_set, uint64_t sequence,
             SaveLimits limits)
    : group_(group),
      backend_(backend),
      limits_(limits),
      part_{std::move(checkpoint_set), sequence, 0, group.rank()},
      arena_(limits.arena_bytes) {}

// NOLINTNEXTLINE(bugprone-exception-escape): Result::code reads only an error that is there.
Saver::~Saver() {
  warming_ = false;
  std::ignore = background_.finish();
  give_up_if_unindexed();
  std::ignore = await_part();
}

void Saver::warm_up(uint64_t bytes) {
  if (arena_in_use_ || unindexed_ || background_.is_busy() || warming_) return;
  unreported_ = await_captured();
  warming_ = true;
  background_.start([this, wanted = std::min(bytes, arena_.limit())] {
    for (uint64_t ready = 0; ready < wanted && warming_;) {
      ready = std::min(ready + kWarmStepBytes, wanted);
      if (!arena_.reserve(ready)) break;  // The save will report the error.
    }
    return kDone;
  });
}

/// The capture faults in the remaining pages, and a deferred capture does so in the background too.
void Saver::stop_warming() {
  if (warming_.exchange(false)) std::ignore = background_.finish();
}

Status Saver::await_captured() {
  if (warming_) return std::exchange(unreported_, kDone);  // Nothing has been saved since.
  TRY(background_.finish());
  return std::exchange(unreported_, kDone);
}

Status Saver::await_stored() {
  give_up_if_unindexed();
  TRY(await_captured());
  return await_part();
}

void Saver::await_stored_keeping_error() { unreported_ = await_stored(); }

Status Saver::save(const Result<std::vector<Region>>& regions, int64_t version) {
  TRY(capture_regions(regions, version));
  return finish_save(kDone);
}

Status Saver::capture_regions(const Result<std::vector<Region>>& regions, int64_t version) {
  TRY(begin(Call::kSave, regions, version));
  const Stalled stalled = backend_.stall(false);
  // The parts are handed over only after every rank has copied, or storing the first would take CPU
  // and memory bandwidth from the last one's copy.
  const Status captured = group_.agree(capture(image_of(*regions)));
  return captured ? captured : finish_save(captured);
}

Status Saver::finish_save(const Status& verdict) {
  // No rank returns before all have handed over, so one that has returned may die at once.
  const Status handed = group_.agree(finish_capture(verdict));
  return verdict ? handed : verdict;
}

Status Saver::save_deferred(Result<std::vector<Region>> regions, int64_t version) {
  TRY(begin(Call::kSaveDeferred, regions, version));
  background_.start(
      [this, taken = std::move(*regions)] { return finish_capture(capture(image_of(taken))); });
  return kDone;
}

Status Saver::save_tensors(const Result<PartFile>& part, int64_t version) {
  stop_warming();
  const Status stored = await_stored();
  TRY(group_.begin(Call::kSaveTensors,
                   {stored ? status_of(part) : stored, version, "the version"}));
  described_ = false;
  const auto sizes = group_.gather(wire::encode(part->size));
  TRY_LET(bytes, group_.run_on_rank_0([&] { return describe_tensors(sizes); }));
  save_bytes_ = bytes;
  ++part_.sequence;
  part_.version = version;

  const Stalled stalled = backend_.stall(false);
  const Status captured = group_.agree(capture(*part));
  unindexed_ = captured && group_.rank() == 0;
  const Status handed = group_.agree(unindexed_ ? kDone : finish_capture(captured));
  if (!handed) give_up_if_unindexed();
  return captured ? handed : captured;
}

Status Saver::add_index(const std::string& name, Result<std::string> contents) {
  if (!std::exchange(unindexed_, false)) return fail(EINVAL, "no save is waiting for its index");
  index_name_ = name;
  if (contents) index_ = std::move(*contents);
  return finish_capture(status_of(contents));
}

void Saver::give_up_if_unindexed() {
  if (unindexed_) std::ignore = add_index("", fail(ECANCELED, "it was never finished"));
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
    TRY_LET(bytes, group_.run_on_rank_0([&] { return describe_layout(ranks); }));
    save_bytes_ = bytes;
    described_ = true;
  }
  ++part_.sequence;
  part_.version = version;
  return kDone;
}

Result<uint64_t> Saver::describe_layout(const std::vector<Bytes>& ranks) {
  Manifest manifest{.name = part_.checkpoint_set.name, .ranks = group_.size()};
  TRY_LET(bytes, combine(ranks, manifest.regions));
  TRY(check_fits(bytes));
  TRY_LET(index, make_index(manifest.regions));
  index_name_ = kIndexName;
  index_ = std::move(index);
  pending_manifest_ = wire::encode(manifest);
  return bytes;
}

Result<uint64_t> Saver::describe_tensors(const std::vector<Bytes>& sizes) {
  uint64_t bytes = 0;
  for (const Bytes& encoded : sizes) {
    TRY_LET(size, wire::decode<uint64_t>(encoded));
    bytes += size;
  }
  TRY(check_fits(bytes));
  pending_manifest_ = wire::encode(
      Manifest{.kind = kTensorsKind, .name = part_.checkpoint_set.name, .ranks = group_.size()});
  return bytes;
}

Status Saver::check_fits(uint64_t bytes) const {
  if (!limits_.capacity_bytes || bytes <= *limits_.capacity_bytes) return kDone;
  backend_.note_oversize();
  return fail(
      ENOSPC,
      "a save of {} needs {}, and the buffer holds {} of saves; raise capacity= to hold three",
      quote(part_.checkpoint_set.name), format_size(bytes), format_size(*limits_.capacity_bytes));
}

PartFile Saver::image_of(std::span<const Region> regions) const {
  return {part_name(part_.rank), image_.size(),
          [this, regions](uint64_t offset, ByteSpan into) -> Status {
            image_.copy(regions, offset, into);
            return kDone;
          }};
}

Status Saver::capture(const PartFile& part) {
  TRY(store_head(part));
  TRY_LET(window, arena_.reserve(tail_.size));
  return part.copy(tail_.file_offset, window);
}

/// The excess goes through the arena in windows of up to 32 MiB, while the caller waits.
Status Saver::store_head(const PartFile& part) {
  for (tail_ = {part.name, 0, 0, part.size}; tail_.size > arena_.limit();) {
    const uint64_t excess = tail_.size - arena_.limit();
    TRY_LET(window, arena_.reserve(std::min({divide_up(excess, kChunkBytes) * kChunkBytes,
                                             kWindowBytes, arena_.limit()})));
    TRY(part.copy(tail_.file_offset, window));
    TRY(hand_over({.part = part_,
                   .part_count = group_.size(),
                   .ranges = {{part.name, tail_.file_offset, 0, window.size()}},
                   .last = false}));
    if (const Status stored = await_part(); !stored) {
      return stored.error().within(fmt::format("version {} of {}, which needs {}, was not stored",
                                               part_.version, quote(part_.checkpoint_set.name),
                                               format_size(save_bytes_)));
    }
    tail_.file_offset += window.size();
    tail_.size -= window.size();
  }
  return kDone;
}

/// A capture that failed is handed over too, so that what the other ranks stored is removed.
Status Saver::finish_capture(const Status& captured) {
  CapturePart request{.part = part_, .part_count = group_.size(), .captured = captured};
  if (captured) {
    request.ranges.push_back(tail_);
    if (group_.rank() == 0) request.captured = attach(request, index_name_, bytes_of(index_));
    if (group_.rank() == 0 && request.captured)
      request.captured = attach(request, kPendingManifestName, pending_manifest_);
  }
  if (request.captured) return hand_over(request);
  request.ranges.clear();
  if (!arena_in_use_ && arena_.reserve(0) && hand_over(request)) std::ignore = await_part();
  return request.captured;
}

Result<std::string> Saver::begin_files(const Status& ready, int64_t version,
                                       const OpenedSet& opened) {
  stop_warming();
  const Status stored = await_stored();
  TRY(group_.begin(Call::kBeginSave, {stored ? ready : stored, version, "the version"}));
  ++part_.sequence;
  part_.version = version;
  std::string directory = backend_.pending_directory(opened, part_);
  // The pending manifest is written first, so that the save fails if anything clears the directory
  // before its end.
  const Status made = group_.run_on_rank_0([&]() -> Status {
    TRY(make_directories(directory));
    const std::string path = join_path(directory, kPendingManifestName);
    const Manifest manifest{
        .kind = kFilesKind, .name = part_.checkpoint_set.name, .ranks = group_.size()};
    TRY_LET(pending_manifest, open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
    return stage::write_and_close(std::move(pending_manifest), wire::encode(manifest), path);
  });
  TRY(made);
  return directory;
}

Status Saver::commit_files() {
  return group_.run_on_rank_0([&]() -> Status {
    TRY(arena_.reserve(0));
    return hand_over({.part = part_, .part_count = 1, .adopts_files = true});
  });
}

void Saver::discard_files(const OpenedSet& opened) {
  if (group_.rank() == 0) backend_.discard(opened, part_);
}

/// Puts a small file into the arena, after the request's other ranges.
Status Saver::attach(CapturePart& request, const std::string& name, ByteView contents) {
  const std::vector<ArenaRange>& ranges = request.ranges;
  const uint64_t offset = ranges.empty() ? 0 : ranges.back().arena_offset + ranges.back().size;
  request.ranges.push_back({name, 0, offset, contents.size()});
  return write_at(arena_.fd(), offset, contents);
}

Status Saver::hand_over(const CapturePart& request) {
  Status taken = backend_.hand_over(request, arena_.fd());
  arena_in_use_ = taken || taken.code() == ENOTCONN;
  return taken;
}

Status Saver::await_part() {
  if (!arena_in_use_) return kDone;
  Status stored = backend_.await_part(part_);
  // A worker that does not answer may yet read the arena, which must stay as it is until it does.
  arena_in_use_ = stored.code() == ENOTCONN;
  return stored;
}

}  // namespace cistern::ckpt

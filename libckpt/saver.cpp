#include "libckpt/saver.hpp"

#include <algorithm>

#include "common/text.hpp"
#include "libckpt/hdf5_files.hpp"

namespace cistern::ckpt {
namespace {

struct PartLayout {
  std::vector<Layout> layouts;
  std::vector<uint64_t> offsets;
};

std::string summary_at(const std::vector<Layout>& layouts, size_t index) {
  if (index >= layouts.size()) return "nothing more";
  const Layout& layout = layouts[index];
  return fmt::format("{} as {}", quote(layout.name), describe(layout.element().name, layout.shape));
}

/// Joins what each rank protects, which must differ only in the blocks.
Result<std::vector<SavedRegion>> combine(const std::vector<Bytes>& ranks) {
  TRY_LET(first, wire::decode<PartLayout>(ranks.front()));
  std::vector<SavedRegion> regions;
  regions.reserve(first.layouts.size());
  for (const Layout& layout : first.layouts) {
    regions.push_back({layout.name, std::string(layout.element().name), layout.shape, {}});
  }
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    TRY_LET(part, wire::decode<PartLayout>(ranks[rank]));
    for (size_t i = 0; i < std::max(regions.size(), part.layouts.size()); ++i) {
      if (summary_at(first.layouts, i) != summary_at(part.layouts, i)) {
        return fail(EINVAL, "the ranks disagree: rank 0 protects {} where rank {} protects {}",
                    summary_at(first.layouts, i), rank, summary_at(part.layouts, i));
      }
      const Box& block = part.layouts[i].block;
      regions[i].blocks.push_back({rank, part.offsets[i], block.offset, block.count});
    }
  }
  return regions;
}

}  // namespace

Saver::Saver(Group& group, const Client& worker, Stream stream, uint64_t sequence)
    : group_(group),
      worker_(worker),
      part_{std::move(stream), sequence, group.rank()},
      manifest_{.name = part_.stream.name, .ranks = group.size()} {}

Status Saver::prepare(std::span<const Region> regions) {
  TRY(await_stored());
  return arena_.prepare(regions);
}

Status Saver::save(const Result<std::vector<Region>>& regions, int64_t version) {
  // The workers are told only after every rank has copied, or storing the first rank's part would
  // take CPU and memory bandwidth from the last one's copy.
  const Status captured = capture(regions);
  std::array<int64_t, 3> highest{version, ~version, arena_.layouts() != described_ ? 1 : 0};
  TRY(group_.agree(captured, highest));
  const auto [highest_version, inverted_lowest, layout_changed] = highest;
  if (highest_version != ~inverted_lowest) {
    return fail(EINVAL, "the ranks disagree on the version: some say {} and some {}",
                ~inverted_lowest, highest_version);
  }
  if (layout_changed != 0) {
    described_.clear();
    TRY(group_.agree(describe_layout()));
    described_ = arena_.layouts();
  }
  // No rank returns before all have handed over, so one that has returned may die at once.
  return group_.agree(hand_over(version));
}

Status Saver::await_stored() {
  if (!pending_) return kDone;
  Status stored = worker_.ask_until_true(AwaitPart{part_});
  // A worker that does not answer may yet read the arena, which must stay as it is until it does.
  pending_ = stored.code() == ENOTCONN;
  return stored;
}

Status Saver::capture(const Result<std::vector<Region>>& regions) {
  if (!regions) return regions.error();
  TRY(prepare(*regions));
  arena_.capture(*regions);
  return kDone;
}

Status Saver::describe_layout() {
  const auto ranks = group_.gather(wire::encode(PartLayout{arena_.layouts(), arena_.offsets()}));
  if (group_.rank() != 0) return kDone;
  TRY_LET(regions, combine(ranks));
  TRY_LET(index, make_index(regions));
  manifest_.regions = std::move(regions);
  index_ = std::move(index);
  return kDone;
}

Status Saver::hand_over(int64_t version) {
  ++part_.sequence;
  CapturePart request{part_, group_.size(), {{part_name(part_.rank), 0, arena_.part_bytes()}}};
  const auto add_file = [&](const char* name, const std::string& contents) {
    const uint64_t offset = request.files.back().offset + request.files.back().size;
    request.files.push_back({name, offset, contents.size()});
    return write_at(arena_.fd(), offset, bytes_of(contents));
  };
  if (group_.rank() == 0) {
    manifest_.version = version;
    manifest_.sequence = part_.sequence;
    TRY(add_file(kIndexName, index_));
    TRY(add_file(kManifestName, format_manifest(manifest_)));
  }
  Status taken = worker_.ask(request, kCallPatience, arena_.fd());
  pending_ = taken || taken.code() == ENOTCONN;
  return taken;
}

}  // namespace cistern::ckpt

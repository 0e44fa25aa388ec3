#include "bbd/coordinator/state/traces.hpp"

#include <filesystem>

#include "common/base/text.hpp"
#include "common/encoding/record_file.hpp"

namespace cistern::coordinator {
namespace {

uint64_t space_taken_by(const std::filesystem::path& file) {
  constexpr uint64_t kBlockBytes = 4 * kKiB;
  std::error_code missing;
  const uint64_t size = std::filesystem::file_size(file, missing);
  return missing ? 0 : divide_up(size, kBlockBytes) * kBlockBytes;
}

}  // namespace

void Traces::load(BufferId id) {
  std::error_code missing;
  for (std::filesystem::directory_iterator file(directory_of(id), missing); file != end(file);
       file.increment(missing)) {
    const uint64_t size = space_taken_by(file->path());
    sizes_[id] += size;
    bytes_ += size;
  }
}

Status Traces::keep(BufferId id, NodeId node, const PackedTrace& trace) {
  if (!has(id)) TRY(make_directories(directory_of(id)));
  std::vector<PackedTrace> incarnations = of(id, node);
  if (!incarnations.empty() && incarnations.back().began_ns == trace.began_ns)
    incarnations.pop_back();
  if (incarnations.size() == kMaxIncarnations) incarnations.erase(incarnations.begin());
  incarnations.push_back(trace);

  const std::string path = path_of(id, node);
  uint64_t& size = sizes_[id];
  const uint64_t before = std::min(space_taken_by(path), size);
  TRY(save_record(path, incarnations, Durability::kUnsynced));
  const uint64_t after = space_taken_by(path);
  size = size - before + after;
  bytes_ = bytes_ - before + after;
  return kDone;
}

std::vector<PackedTrace> Traces::of(BufferId id, NodeId node) const {
  auto incarnations = load_record<std::vector<PackedTrace>>(path_of(id, node), released::traces);
  return incarnations ? std::move(*incarnations) : std::vector<PackedTrace>();
}

Status Traces::forget(BufferId id) {
  TRY(remove_all(directory_of(id)));
  if (const auto size = sizes_.extract(id)) bytes_ -= size.mapped();
  return kDone;
}

std::string Traces::directory_of(BufferId id) const { return join_path(directory_, to_string(id)); }

std::string Traces::path_of(BufferId id, NodeId node) const {
  return join_path(directory_of(id), std::to_string(raw(node)));
}

}  // namespace cistern::coordinator

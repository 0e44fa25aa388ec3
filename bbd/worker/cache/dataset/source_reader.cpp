#include "bbd/worker/cache/dataset/source_reader.hpp"

#include "common/async/sync.hpp"
#include "stage/copy/work_item.hpp"

namespace cistern::dataset {
namespace {

constexpr size_t kFilesPerLoad = 128;

void record_failure(const stage::Copy& copy, const Status& read, Status& outcome) {
  if (read) return;
  outcome = read;
  if (read.code() == ESTALE || read.code() == ENOENT)
    outcome =
        fail(ESTALE, "{} has been changed or removed since the job began", quote(copy.source));
}

/// Reads whole small files that are adjacent in the pack.
Task<> load_files(stage::ReadableTree& tree, std::vector<stage::Payload> payloads, ByteSpan into,
                  Status& outcome) {
  co_await tree.load(payloads);
  for (const stage::Payload& payload : payloads) {
    record_failure(payload.copy, payload.outcome, outcome);
    if (payload.outcome) copy_bytes(payload.contents, into);
    into = into.subspan(payload.copy.info.size);
  }
}

Task<> load_part(stage::ReadableTree& tree, stage::Copy copy, uint64_t offset, ByteSpan into,
                 Status& outcome) {
  record_failure(copy, co_await read_unchanged(tree, copy, offset, into), outcome);
}

}  // namespace

Async<> read_from_files(Clock& clock, stage::ReadableTree& tree, const Location& top,
                        const Index& index, uint64_t offset, ByteSpan into) {
  Status outcome = kDone;
  Gate loads(clock);
  std::vector<stage::Payload> payloads;
  ByteSpan for_payloads;
  const auto send_payloads = [&] {
    if (!payloads.empty())
      loads.spawn(load_files(tree, std::exchange(payloads, {}), for_payloads, outcome));
  };
  for (ItemId id = index.file_at(offset); !into.empty(); ++id) {
    const Item& file = index.items.at(id);
    const uint64_t length = std::min<uint64_t>(file.end() - offset, into.size());
    if (length == 0) continue;
    stage::Copy copy{.source = index.path(id, top),
                     .info = {.kind = stage::Kind::kFile,
                              .size = file.size,
                              .mtime_ns = file.mtime_ns,
                              .version = file.version}};
    if (length == file.size && is_small(copy.info)) {
      if (payloads.empty()) for_payloads = into;
      payloads.push_back({std::move(copy)});
      if (payloads.size() == kFilesPerLoad) send_payloads();
    } else {
      send_payloads();
      loads.spawn(
          load_part(tree, std::move(copy), offset - file.start, into.first(length), outcome));
    }
    offset += length;
    into = into.subspan(length);
  }
  send_payloads();
  co_await loads.join();
  co_return outcome;
}

}  // namespace cistern::dataset

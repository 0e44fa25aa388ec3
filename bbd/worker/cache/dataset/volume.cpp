#include "bbd/worker/cache/dataset/volume.hpp"

#include <algorithm>

#include "bbd/worker/cache/dataset/source_reader.hpp"
#include "bbd/worker/client/markers.hpp"
#include "common/base/text.hpp"
#include "common/system/io_buffer.hpp"

namespace cistern::dataset {
namespace {

constexpr size_t kItemsPerPage = 8192;
constexpr size_t kTextPerPage = 256 * kKiB;

template <class Sequence>
Sequence page_of(const Sequence& whole, uint64_t page, size_t length) {
  const auto from = whole.begin() + static_cast<ptrdiff_t>(std::min(page * length, whole.size()));
  return {from, from + std::min(static_cast<ptrdiff_t>(length), whole.end() - from)};
}

/// The room that one node needs for its share. Hashing is uneven, so this adds a margin of a
/// quarter of the average share, and 16 chunks more.
uint64_t share_of(uint64_t bytes, uint32_t nodes) {
  return std::min(bytes, (bytes / nodes * 5 / 4) + (16 * kPackChunkBytes));
}

/// Errors are ignored, since a reader of a chunk that failed gets an error of its own.
Task<> copy_in_background(Chunks& chunks) { std::ignore = co_await chunks.copy_all(); }

}  // namespace

void Volume::set_source(stage::ReadableTree& tree, Location top) {
  source_ = &tree;
  top_ = std::move(top);
  changed_.notify_all();
}

Task<Outcome> Volume::attach() {
  const std::string label =
      fmt::format("{}: {} {}", planned().written_at,
                  setup_.open_directory ? "dataset" : "persistentdw", planned().name);
  const auto fits = co_await attach_everywhere();
  if (!fits) co_return Outcome{.failure = fits.error().within(label).message};
  if (*fits) co_return Outcome{};
  co_return Outcome{.warnings = {fmt::format(
                        "{}: the job's nodes have no room for all of its {}, so some of it is read "
                        "from its source each time",
                        label, format_size(index_.pack_bytes()))}};
}

Async<bool> Volume::attach_everywhere() {
  CO_TRY(co_await find_index());
  CO_TRY(co_await client::create_marker(setup_.staging.trees.buffer(), marker_name()));
  const Prepare prepare_request{setup_.volume};
  CO_TRY_LET(holders, co_await setup_.rpc.call_all(prepare_request));
  if (std::ranges::any_of(holders, &ChunkHolder::complete))
    std::erase_if(holders, [](const ChunkHolder& one) { return !one.complete; });
  const Start start_request{setup_.volume, holders};
  CO_TRY_LET(fitting, co_await setup_.rpc.call_all(start_request));
  co_return std::ranges::count(fitting, false) == 0;
}

Async<> Volume::resume() {
  if (started_) co_return kDone;
  CO_TRY(co_await find_index());
  const Status known = co_await client::find_marker(setup_.staging.trees.buffer(), marker_name());
  if (known.code() == ENOENT) co_return fail(ESTALE, "its source has changed since the job began");
  // Another worker's index is what the job has seen. A new scan's may be another version.
  if (scanned_here_) CO_TRY(known);
  CO_TRY(co_await prepare());
  co_return status_of(co_await start(holders_));
}

Task<> Volume::await_start() {
  while (!started_) co_await changed_.wait();
}

void Volume::stop() {
  if (chunks_) chunks_->stop();
}

/// After a restart, another worker's index is preferred to a new scan, since the job may have seen
/// that version.
Async<> Volume::find_index() {
  while (source_ == nullptr) co_await changed_.wait();
  const Semaphore::Permit lock = co_await prepare_lock_.acquire();
  const fabric::Rpc& rpc = setup_.rpc;
  for (uint32_t node = 0; node < rpc.node_count() && rpc.epoch() != Epoch{1}; ++node) {
    if (index_.items.empty()) std::ignore = co_await fetch_index(NodeId{node});
  }
  if (!index_.items.empty()) co_return kDone;
  CO_TRY_LET(scanned, co_await scan(setup_.staging.clock, *source_, top_));
  index_ = std::move(scanned);
  scanned_here_ = true;
  co_return kDone;
}

Async<> Volume::fetch_index(NodeId from) {
  Index index;
  for (GetIndex request{setup_.volume};; ++request.page) {
    CO_TRY_LET(page, co_await setup_.rpc.call(from, request));
    if (request.page == 0) {
      index.digest = page.digest;
      index.items.reserve(page.item_count);
      holders_ = std::move(page.holders);
    }
    if (page.digest != index.digest) co_return fail(EIO, "its index has changed");
    if (page.items.empty() && page.text.empty()) break;
    index.items.insert(index.items.end(), page.items.begin(), page.items.end());
    index.text += page.text;
  }
  index_ = std::move(index);
  co_return kDone;
}

Result<IndexPage> Volume::index_page(uint64_t page) const {
  if (index_.items.empty()) return fail(ENOENT);
  return IndexPage{index_.digest, index_.items.size(), page_of(index_.items, page, kItemsPerPage),
                   page_of(index_.text, page, kTextPerPage),
                   page == 0 ? holders_ : std::vector<ChunkHolder>()};
}

Async<ChunkHolder> Volume::prepare() {
  while (source_ == nullptr) co_await changed_.wait();
  const Semaphore::Permit lock = co_await prepare_lock_.acquire();
  if (index_.items.empty()) CO_TRY(co_await fetch_index(kLeader));
  const std::string& node = setup_.assignment.share.name;
  if (setup_.open_directory && !chunks_) {
    const Status opened = co_await open_pack();
    if (!opened) co_return opened.error().within("node " + node);
  }
  co_return ChunkHolder{setup_.rpc.self(), fingerprint(node), chunks_ && chunks_->is_complete()};
}

Async<> Volume::open_pack() {
  const uint64_t bytes = index_.pack_bytes();
  const Assignment& assignment = setup_.assignment;
  const CacheDirectoryRequest spec{index_.digest, bytes, share_of(bytes, assignment.node_count)};
  CO_TRY_LET(directory, co_await setup_.open_directory(spec));
  const CacheDirectoryGrant grant = directory.first;
  CO_TRY_LET(pack, co_await setup_.pool.run([&] {
    return PackFile::open(std::move(directory.second), index_.digest, bytes, grant.alone,
                          grant.bytes);
  }));
  CO_TRY_LET(present, co_await setup_.pool.run([&] { return pack.list_chunks(); }));
  const bool keeps_all = grant.bytes >= bytes;
  uint64_t room = grant.bytes;
  if (grant.alone && !keeps_all)
    room -=
        std::min(room, static_cast<uint64_t>(std::ranges::count(present, true)) * kPackChunkBytes);
  chunks_ =
      std::make_unique<Chunks>(Chunks::Setup{setup_.staging, setup_.pool, setup_.rpc, setup_.volume,
                                             index_, std::bind_front(&Volume::read_source, this)},
                               std::move(pack), std::move(present), room, keeps_all);
  co_return kDone;
}

Async<bool> Volume::start(std::vector<ChunkHolder> holders) {
  if (index_.items.empty() || (setup_.open_directory && !chunks_))
    co_return fail(EIO, "a worker was restarted");
  holders_ = std::move(holders);
  const bool fits = !chunks_ || chunks_->set_holders(holders_);
  const bool first = !std::exchange(started_, true);
  changed_.notify_all();
  if (chunks_ && planned().waits) {
    CO_TRY(co_await chunks_->copy_all());
  } else if (chunks_ && first) {
    detach(copy_in_background(*chunks_));
  }
  co_return fits;
}

Async<> Volume::read(uint64_t offset, ByteSpan into, report::Source* source) {
  if (chunks_) return chunks_->read(offset, into, false, source);
  report::reach(source, report::Source::kRemote);  // Its source is a persistent buffer.
  return read_source(offset, into);
}

Async<> Volume::read_source(uint64_t offset, ByteSpan into) {
  CO_TRY(co_await read_from_files(setup_.staging.clock, *source_, top_, index_, offset, into));
  if (chunks_) bytes_staged_ += into.size();
  co_return kDone;
}

/// The bytes are read before a bulk buffer is taken for them, since a load may take long.
Async<fabric::BulkData> Volume::serve(const Read& request) {
  constexpr Duration kStartTimeout = 30s;
  co_await changed_.wait_for(kStartTimeout, [this] { return started_; });
  if (!started_ || !chunks_ || request.digest != index_.digest) co_return fail(ESTALE);
  if (request.length > fabric::kMaxDataBytes || request.offset > index_.pack_bytes() ||
      request.length > index_.pack_bytes() - request.offset) {
    co_return fail(EINVAL);
  }
  const IoBytes bytes(request.length);
  CO_TRY(co_await chunks_->read(request.offset, bytes, true));
  co_return co_await setup_.rpc.pack(bytes);
}

}  // namespace cistern::dataset

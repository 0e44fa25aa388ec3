#include "bbd/protect/keeper.hpp"

#include "bbd/store/store_requests.hpp"

namespace cistern::protect {

Keeper::Keeper(const store::Device& device, fabric::Rpc& rpc, store::Store& store, store::Past past)
    : device_(device), rpc_(rpc), store_(store), stands_in_(past == store::Past::kCopy) {
  Service& service = rpc.service();
  service.add(this, &Keeper::list);
  service.add(this, &Keeper::claim);
  service.add(this, &Keeper::write);
  service.add(this, &Keeper::sync);
  service.add(this, &Keeper::read);
  service.add(this, &Keeper::sum);
  service.add(this, &Keeper::read_kept);
  service.add(this, &Keeper::free);
  service.add(this, &Keeper::write_log);
}

Task<> Keeper::close(NodeId owner) {
  Ward& ward = ward_of(owner);
  ward.closed = true;
  while (ward.busy > 0) co_await ward.idle.wait();
  ward.files.close_all();
  // The stand-in may have segments to rebuild, and knows nothing of the spares.
  std::ignore = co_await device_.pool.run([&] { return store_.spares().trim(0); });
}

Task<> Keeper::give_up_copies() {
  is_retired_ = true;
  for (uint32_t index = 0; !stands_in_ && index < rpc_.node_count(); ++index) {
    const NodeId owner{index};
    if (owner == rpc_.self() || rpc_.member(owner).heir == rpc_.self()) continue;
    Ward& ward = ward_of(owner);
    while (ward.busy > 0) co_await ward.idle.wait();
    std::ignore = store_.set_aside(owner, 0);
    // What a failing device keeps goes with the buffer.
    std::ignore = co_await device_.pool.run([&] { return ward.files.remove_all_but({}); });
  }
}

Async<Copies> Keeper::list(const ListCopies& request) {
  Ward& ward = ward_of(request.owner);
  ward.last_free = std::max(ward.last_free, request.number);
  Copies copies;
  const std::function<Status()> call = [&]() -> Status {
    TRY_LET(segments, ward.files.list());
    copies = {segments,
              static_cast<bool>(ward.disk->open(store::kStoreLog, store::IfAbsent::kFail))};
    return kDone;
  };
  CO_TRY(co_await work(ward, call));
  co_return copies;
}

Status Keeper::claim(const ClaimRoom& request) {
  uint64_t& last = ward_of(request.owner).last_claim;
  if (request.number < last) return fail(EIO, "a claim came out of turn");
  last = request.number;
  if (is_retired_ && rpc_.member(request.owner).heir != rpc_.self()) return kDone;
  return store_.set_aside(request.owner, request.bytes);
}

Async<> Keeper::write(const WriteCopy& request) {
  Ward& ward = ward_of(request.owner);
  ward.last_write = std::max(ward.last_write, request.number);
  CO_TRY_LET(bytes, co_await rpc_.unpack(request.owner, request.bytes));
  if (request.number < ward.last_free) co_return fail(EIO, "a copy came out of turn");
  const uint64_t spare_room = store_.room_for_spares();
  const std::function<Status()> call = [&]() -> Status {
    TRY(ward.files.expect({request.extent.segment, 0, request.whole_length}));
    TRY(store_.spares().trim(spare_room));
    return ward.files.put(request.extent, *bytes);
  };
  const Status written = co_await work(ward, call);
  ward.unsynced.insert(request.extent.segment);
  co_return written;
}

Async<> Keeper::sync(const SyncCopies& request) {
  Ward& ward = ward_of(request.owner);
  const Semaphore::Permit turn = co_await ward.syncer.acquire();
  const std::set<SegmentId> segments = std::exchange(ward.unsynced, {});
  const std::function<Status()> call = [&] { return ward.files.sync(segments); };
  if (ward.sync_state) ward.sync_state = co_await work(ward, call);
  co_return ward.sync_state;
}

Async<Bytes> Keeper::read(const ReadCopy& request) {
  Ward& ward = ward_of(request.owner);
  Bytes bytes(std::min(request.extent.length, fabric::kMaxDataBytes));
  const std::function<Status()> call = [&] { return ward.files.get(request.extent, bytes); };
  CO_TRY(co_await work(ward, call));
  co_return bytes;
}

Async<std::vector<uint32_t>> Keeper::sum(const SumCopy& request) {
  Ward& ward = ward_of(request.owner);
  std::vector<uint32_t> checksums;
  const std::function<Status()> call = [&]() -> Status {
    checksums = ward.files.sum(request.extent);
    return kDone;
  };
  CO_TRY(co_await work(ward, call));
  co_return checksums;
}

Async<fabric::Parcel> Keeper::read_kept(const ReadKept& request) {
  const store::Reader reader = std::bind_front(&Keeper::read_checked, this, request.owner);
  co_return co_await pack_extents(rpc_, request.read, reader);
}

Async<> Keeper::read_checked(NodeId owner, std::span<const store::Wanted> wanted) {
  Ward& ward = ward_of(owner);
  if (!can_read(ward.index, wanted)) CO_TRY(co_await read_index(ward));
  if (!can_read(ward.index, wanted)) co_return fail(ESTALE);
  const std::vector<store::CheckedRead> reads = plan_reads(ward.index, wanted);
  const std::function<Status()> call = [&] { return ward.files.read(reads); };
  co_return co_await work(ward, call);
}

Async<> Keeper::read_index(Ward& ward) {
  const Semaphore::Permit turn = co_await ward.indexer.acquire();
  if (std::exchange(ward.index_is_current, true)) co_return kDone;
  const store::Journal journal({device_.clock, device_.pool, *ward.disk}, store::kStoreLog, {});
  Result<store::Index> index;
  const std::function<Status()> call = [&] {
    return status_of(index = replay_index(journal, store::Past::kCopy));
  };
  const Status read = co_await work(ward, call);
  if (read) ward.index = std::move(*index);
  if (!read) ward.index_is_current = false;
  co_return read;
}

Async<> Keeper::free(const FreeCopies& request) {
  Ward& ward = ward_of(request.owner);
  if (request.number < ward.last_write) co_return fail(EIO, "a request to free came out of turn");
  ward.last_free = std::max(ward.last_free, request.number);
  const std::function<Status()> call = [&] { return ward.files.free(request.dead, request.holes); };
  co_return co_await work(ward, call);
}

Async<> Keeper::write_log(const WriteLog& request) {
  if (!request.name.ends_with(".log") || request.name.find('/') != std::string::npos)
    co_return fail(EINVAL);
  Ward& ward = ward_of(request.owner);
  Log& log = ward.logs.try_emplace(request.name, Log{Semaphore(device_.clock, 1)}).first->second;
  const Semaphore::Permit turn = co_await log.turn.acquire();
  const bool next = request.offset == 0
                        ? request.shipment > log.shipment
                        : request.shipment == log.shipment && request.offset == log.length;
  if (!next) co_return fail(EIO, "a piece of a journal came out of turn");

  log.shipment = request.shipment;
  log.length = 0;  // Nothing follows a piece that failed.
  const std::function<Status()> call = [&] { return append(ward, log, request); };
  CO_TRY(co_await work(ward, call));
  log.length = request.offset + request.bytes.size();
  if (request.name == store::kStoreLog) ward.index_is_current = false;
  co_return kDone;
}

Status Keeper::append(Ward& ward, Log& log, const WriteLog& request) {
  const std::string draft = request.name + store::kDraftSuffix;
  if (request.offset == 0) {
    TRY_LET(file, ward.disk->open(draft, store::IfAbsent::kCreate));
    TRY(file->truncate(0));
    log.file = std::move(file);
    log.is_draft = true;
  }
  TRY(log.file->write(request.offset, request.bytes));
  if (!request.sync) return kDone;
  TRY(log.file->sync());
  if (!std::exchange(log.is_draft, false)) return kDone;
  TRY(ward.disk->rename(draft, request.name));
  return ward.disk->sync();
}

Keeper::Ward& Keeper::ward_of(NodeId owner) {
  return wards_.try_emplace(owner, device_, store_.spares(), owner).first->second;
}

Async<> Keeper::work(Ward& ward, const std::function<Status()>& call) {
  if (stands_in_) co_return fail(ENODEV, "its partner has been dropped from the buffer");
  if (ward.closed) co_return fail(ENODEV, "this node has been dropped from the buffer");
  if (is_retired_) co_return fail(EIO, "its partner's device is failing");
  ++ward.busy;
  const Status done = co_await device_.pool.run([&] { return call(); });
  if (--ward.busy == 0) ward.idle.notify_all();
  co_return done;
}

}  // namespace cistern::protect

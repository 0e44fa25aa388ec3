#include "bbd/worker/replication/replica_store.hpp"

#include "bbd/worker/replication/store_requests.hpp"

namespace cistern::replication {

ReplicaStore::ReplicaStore(const store::Device& device, fabric::Rpc& rpc, store::Store& store,
                           store::RecoveryMode recovery_mode)
    : device_(device),
      rpc_(rpc),
      store_(store),
      is_promoted_(recovery_mode == store::RecoveryMode::kFailover) {
  Service& service = rpc.service();
  service.add(this, &ReplicaStore::list);
  service.add(this, &ReplicaStore::reserve_space);
  service.add(this, &ReplicaStore::write);
  service.add(this, &ReplicaStore::sync);
  service.add(this, &ReplicaStore::read);
  service.add(this, &ReplicaStore::checksum);
  service.add(this, &ReplicaStore::read_for_client);
  service.add(this, &ReplicaStore::free);
  service.add(this, &ReplicaStore::write_log);
}

Task<> ReplicaStore::close(NodeId primary) {
  Replica& replica = replica_of(primary);
  replica.closed = true;
  while (replica.busy > 0) co_await replica.idle.wait();
  std::ignore = co_await device_.pool.run([&] {
    replica.files.close_all();
    // The promoted replica may need room to rebuild segments, and cannot see the recycled files.
    return store_.recycled_files().trim(0);
  });
}

Task<> ReplicaStore::delete_replicas() {
  is_retired_ = true;
  for (uint32_t index = 0; !is_promoted_ && index < rpc_.node_count(); ++index) {
    const NodeId primary{index};
    if (primary == rpc_.self() || rpc_.member(primary).failover_target == rpc_.self()) continue;
    Replica& replica = replica_of(primary);
    while (replica.busy > 0) co_await replica.idle.wait();
    std::ignore = store_.quota().reserve_replica(primary, 0);
    // Whatever the failing device cannot delete is removed when the buffer is released.
    std::ignore = co_await device_.pool.run([&] { return replica.files.remove_all_but({}); });
  }
}

Async<ReplicaSegments> ReplicaStore::list(const ListReplicaSegments& request) {
  Replica& replica = replica_of(request.primary);
  replica.last_free = std::max(replica.last_free, request.number);
  ReplicaSegments listed;
  const std::function<Status()> call = [&]() -> Status {
    TRY_LET(segments, replica.files.list());
    listed = {segments,
              static_cast<bool>(replica.disk->open(store::kStoreLog, store::IfAbsent::kFail))};
    return kDone;
  };
  CO_TRY(co_await run_on_files(replica, call));
  co_return listed;
}

Status ReplicaStore::reserve_space(const ReserveReplicaSpace& request) {
  uint64_t& last = replica_of(request.primary).last_reservation;
  if (request.number < last) return fail(EIO, "a space reservation arrived out of order");
  last = request.number;
  if (is_retired_ && rpc_.member(request.primary).failover_target != rpc_.self()) return kDone;
  if (store_.quota().reserve_replica(request.primary, request.bytes)) return kDone;
  return fail(ENOSPC,
              "worker {} has no room for a replica; ask for more with capacity=", raw(rpc_.self()));
}

Async<> ReplicaStore::write(const WriteReplica& request) {
  Replica& replica = replica_of(request.primary);
  replica.last_write = std::max(replica.last_write, request.number);
  CO_TRY_LET(bytes, co_await rpc_.unpack(request.primary, request.bytes));
  if (request.number < replica.last_free)
    co_return fail(EIO, "a write to a replica arrived out of order");
  const uint64_t recycled_limit = store_.quota().room_for_recycled_files();
  const std::function<Status()> call = [&]() -> Status {
    TRY(replica.files.prepare_file({request.extent.segment, 0, request.whole_length}));
    TRY(store_.recycled_files().trim(recycled_limit));
    // Inline bytes last only as long as the request, and are too few to be written behind.
    return replica.files.put(request.extent, {*bytes, bytes}, request.expected_end);
  };
  const Status written = co_await run_on_files(replica, call);
  replica.unsynced.insert(request.extent.segment);
  co_return written;
}

Async<> ReplicaStore::sync(const SyncReplica& request) {
  Replica& replica = replica_of(request.primary);
  const Semaphore::Permit lock = co_await replica.sync_lock.acquire();
  const std::set<SegmentId> segments = std::exchange(replica.unsynced, {});
  const std::function<Status()> call = [&] { return replica.files.sync(segments); };
  if (replica.sync_state) replica.sync_state = co_await run_on_files(replica, call);
  co_return replica.sync_state;
}

Async<Bytes> ReplicaStore::read(const ReadReplicaUnchecked& request) {
  Replica& replica = replica_of(request.primary);
  Bytes bytes(std::min(request.extent.length, fabric::kMaxDataBytes));
  const std::function<Status()> call = [&] { return replica.files.get(request.extent, bytes); };
  CO_TRY(co_await run_on_files(replica, call));
  co_return bytes;
}

Async<std::vector<uint32_t>> ReplicaStore::checksum(const ChecksumReplica& request) {
  Replica& replica = replica_of(request.primary);
  std::vector<uint32_t> checksums;
  const std::function<Status()> call = [&]() -> Status {
    checksums = replica.files.read_checksums(request.extent);
    return kDone;
  };
  CO_TRY(co_await run_on_files(replica, call));
  co_return checksums;
}

Async<fabric::BulkData> ReplicaStore::read_for_client(const ReadReplica& request) {
  const Reader reader = std::bind_front(&ReplicaStore::read_checked, this, request.primary);
  co_return co_await pack_extents(rpc_, request.read, reader);
}

Async<> ReplicaStore::read_checked(NodeId primary, std::span<const store::ExtentRead> wanted) {
  Replica& replica = replica_of(primary);
  if (!can_read(replica.index, wanted)) CO_TRY(co_await read_index(replica));
  if (!can_read(replica.index, wanted)) co_return fail(ESTALE);
  const std::vector<store::CheckedRead> reads = plan_reads(replica.index, wanted);
  const std::function<Status()> call = [&] { return replica.files.read(reads); };
  co_return co_await run_on_files(replica, call);
}

Async<> ReplicaStore::read_index(Replica& replica) {
  const Semaphore::Permit lock = co_await replica.index_lock.acquire();
  if (std::exchange(replica.index_is_current, true)) co_return kDone;
  const store::Journal journal({device_.clock, device_.pool, *replica.disk}, store::kStoreLog, {});
  Result<store::Index> index;
  const std::function<Status()> call = [&] {
    return status_of(index = replay_index(journal, store::RecoveryMode::kFailover));
  };
  const Status read = co_await run_on_files(replica, call);
  if (read) replica.index = std::move(*index);
  if (!read) replica.index_is_current = false;
  co_return read;
}

Async<> ReplicaStore::free(const FreeReplicaSpace& request) {
  Replica& replica = replica_of(request.primary);
  if (request.number < replica.last_write)
    co_return fail(EIO, "a request to free arrived out of order");
  replica.last_free = std::max(replica.last_free, request.number);
  const std::function<Status()> call = [&] {
    return replica.files.free(request.dead, request.holes);
  };
  co_return co_await run_on_files(replica, call);
}

Async<> ReplicaStore::write_log(const WriteLog& request) {
  if (!request.name.ends_with(".log") || request.name.find('/') != std::string::npos)
    co_return fail(EINVAL);
  Replica& replica = replica_of(request.primary);
  Log& log = replica.logs.try_emplace(request.name, Log{Semaphore(device_.clock, 1)}).first->second;
  const Semaphore::Permit lock = co_await log.lock.acquire();
  const bool next = request.offset == 0
                        ? request.shipment > log.shipment
                        : request.shipment == log.shipment && request.offset == log.length;
  if (!next) co_return fail(EIO, "a piece of a journal arrived out of order");

  log.shipment = request.shipment;
  log.length = 0;  // If this piece fails, only a new shipment is accepted.
  const std::function<Status()> call = [&] { return append(replica, log, request); };
  CO_TRY(co_await run_on_files(replica, call));
  log.length = request.offset + request.bytes.size();
  if (request.name == store::kStoreLog) replica.index_is_current = false;
  co_return kDone;
}

Status ReplicaStore::append(Replica& replica, Log& log, const WriteLog& request) {
  const std::string temp_file = request.name + store::kTempSuffix;
  if (request.offset == 0) {
    TRY_LET(file, replica.disk->open(temp_file, store::IfAbsent::kCreate));
    TRY(file->truncate(0));
    log.file = std::move(file);
    log.is_temp_file = true;
  }
  TRY(log.file->write(request.offset, request.bytes));
  if (!request.sync) return kDone;
  TRY(log.file->sync());
  if (!std::exchange(log.is_temp_file, false)) return kDone;
  TRY(replica.disk->rename(temp_file, request.name));
  return replica.disk->sync();
}

ReplicaStore::Replica& ReplicaStore::replica_of(NodeId primary) {
  return replicas_.try_emplace(primary, device_, store_.recycled_files(), primary).first->second;
}

Async<> ReplicaStore::run_on_files(Replica& replica, const std::function<Status()>& call) {
  if (is_promoted_) co_return fail(ENODEV, "its replica holder has been dropped from the buffer");
  if (replica.closed) co_return fail(ENODEV, "this node has been dropped from the buffer");
  if (is_retired_) co_return fail(EIO, "its replica holder's device is failing");
  ++replica.busy;
  const Status done = co_await device_.pool.run([&] { return call(); });
  if (--replica.busy == 0) replica.idle.notify_all();
  co_return done;
}

}  // namespace cistern::replication

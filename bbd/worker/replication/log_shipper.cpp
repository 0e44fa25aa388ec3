#include "bbd/worker/replication/log_shipper.hpp"

namespace cistern::replication {

Async<> LogShipper::ship(NodeId replica_holder, const store::JournalGeneration& generation) {
  // The shipment is put back only on success, so the next call after a failure starts a new one.
  Shipment shipment = std::exchange(shipments_[replica_holder], {});
  if (shipment.sent.file != generation.file ||
      shipment.incarnation != rpc_.member(replica_holder).since) {
    shipment = {
        numbers_.next(), {generation.name, generation.file}, rpc_.member(replica_holder).since};
  }
  for (uint64_t& at = shipment.sent.length; at < generation.length;) {
    Bytes piece(std::min(generation.length - at, fabric::kMaxDataBytes));
    CO_TRY_LET(length, co_await pool_.run([&] { return generation.file->read(at, piece); }));
    if (length != piece.size()) co_return fail(EIO, "{} ends too soon", generation.name);
    const WriteLog request{rpc_.self(), generation.name, shipment.number,
                           at,          piece,           at + length == generation.length};
    CO_TRY(co_await rpc_.call(replica_holder, request));
    at += length;
  }
  shipments_[replica_holder] = std::move(shipment);
  reached_.insert(replica_holder);
  co_return kDone;
}

}  // namespace cistern::replication

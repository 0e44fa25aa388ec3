#include "bbd/protect/log_shipper.hpp"

namespace cistern::protect {

Async<> LogShipper::ship(NodeId partner, const store::Edition& edition) {
  Shipment shipment = std::exchange(shipments_[partner], {});  // A failure begins afresh.
  if (shipment.sent.file != edition.file || shipment.life != rpc_.member(partner).since) {
    shipment = {numbers_.next(), {edition.name, edition.file}, rpc_.member(partner).since};
  }
  for (uint64_t& at = shipment.sent.length; at < edition.length;) {
    Bytes piece(std::min(edition.length - at, fabric::kMaxDataBytes));
    CO_TRY_LET(length, co_await pool_.run([&] { return edition.file->read(at, piece); }));
    if (length != piece.size()) co_return fail(EIO, "{} ends too soon", edition.name);
    const WriteLog request{rpc_.self(), edition.name, shipment.number,
                           at,          piece,        at + length == edition.length};
    CO_TRY(co_await rpc_.call(partner, request));
    at += length;
  }
  shipments_[partner] = std::move(shipment);
  reached_.insert(partner);
  co_return kDone;
}

}  // namespace cistern::protect

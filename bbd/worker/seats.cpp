#include "bbd/worker/seats.hpp"

#include "bbd/runtime/log.hpp"

namespace cistern::worker {

void Seats::obey(const Orders& orders) {
  orders_ = orders;
  Engine* engine = own_.engine();
  if (engine == nullptr) return;
  for (uint32_t index = 0; index < orders.membership.members.size(); ++index) {
    const NodeId node{index};
    const bool ours = orders.membership.heir_of(node) == setting_.assignment.node;
    if (ours && !stand_ins_.contains(node)) detach(stand_in_for(node, engine->keeper()));
  }
  own_.obey(orders);
  for (auto& [node, stand_in] : stand_ins_) {
    if (stand_in.seat) stand_in.seat->obey(orders);
  }
}

ReportWorker Seats::report() const {
  ReportWorker report{setting_.assignment.id, own_.report()};
  for (const auto& [node, stand_in] : stand_ins_) {
    if (stand_in.seat) report.stand_ins.push_back(stand_in.seat->report());
  }
  return report;
}

Engine* Seats::leader() {
  if (setting_.assignment.node == kLeader) return own_.engine();
  const auto found = stand_ins_.find(kLeader);
  return found != stand_ins_.end() && found->second.seat ? found->second.seat->engine() : nullptr;
}

Task<> Seats::stand_in_for(NodeId node, protect::Keeper& keeper) {
  const store::Device& device = setting_.device;
  StandIn& stand_in = stand_ins_[node] = {store::copies_on(device.disk, node)};
  co_await keeper.close(node);
  log::info("standing in for worker {}", raw(node));
  Assignment assignment = setting_.assignment;
  assignment.node = node;
  stand_in.seat = std::make_unique<Seat>(Setting{setting_.host,
                                                 {device.clock, device.pool, *stand_in.disk},
                                                 setting_.backing,
                                                 std::move(assignment),
                                                 setting_.mount_point,
                                                 store::Past::kCopy,
                                                 setting_.boot,
                                                 setting_.bytes_per_second,
                                                 setting_.scrub});
  stand_in.seat->obey(orders_);
  setting_.host.note_milestone();
}

}  // namespace cistern::worker

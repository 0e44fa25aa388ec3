// A compute node's service: admits buffers against the device, and answers the plugin and workers.
#pragma once

#include <map>

#include "bbd/node/reservation.hpp"

namespace cistern::node {

/// Lives as long as its loop runs.
class Node {
 public:
  explicit Node(const Surroundings& surroundings) : around_(surroundings) {}

  /// Takes up the reservations in the ledger, and serves.
  Status start(Service& service);

  /// Ends every job, waits for its drain, and stops the workers of buffers that are held.
  Task<> shut_down();
  /// Whether any data is on the device.
  [[nodiscard]] bool holds_data() const { return reserved_bytes() > 0; }

 private:
  using ReservationPtr = std::shared_ptr<Reservation>;

  /// Why a job that has no reservation here cannot have its buffer.
  struct Refusal {
    uid_t uid = 0;
    Error error;
  };

  Async<bool> begin(const BeginJob& request, Caller& caller);
  Result<std::optional<Attachment>> attach(const AttachJob& request, Caller& caller);
  Async<bool> end(const EndJob& request, Caller& caller);
  Status report_worker(const ReportWorker& request, Caller& caller);
  Async<Orders> await_orders(const AwaitOrders& request, Caller& caller);

  Async<std::optional<Assignment>> join(BufferId id);
  void reserve(const Assignment& assignment);
  void take_up(LedgerEntry entry);
  [[nodiscard]] Status check_room(uint64_t bytes) const;
  [[nodiscard]] uint64_t reserved_bytes() const;
  [[nodiscard]] std::vector<ReservationPtr> reservations_of(uint32_t job) const;
  [[nodiscard]] Result<ReservationPtr> reservation_of_worker(BufferId id,
                                                             const Caller& caller) const;

  Surroundings around_;
  Topology topology_;
  std::map<BufferId, ReservationPtr> reservations_;
  std::map<uint32_t, Refusal> refusals_;
};

}  // namespace cistern::node

// What a job has mounted beside its own buffer, on one node.
#pragma once

#include <deque>

#include "bbd/fuse/sealed_session.hpp"
#include "bbd/fuse/session.hpp"
#include "bbd/sealed/library.hpp"
#include "bbd/worker/guest.hpp"
#include "bbd/worker/guest_crew.hpp"
#include "bbd/worker/launch.hpp"
#include "bbd/worker/seat.hpp"
#include "common/control/client.hpp"

namespace cistern::worker {

/// Lives as long as the process.
class Volumes {
 public:
  struct Setup {
    Loop& loop;
    Pool& device_pool;
    Host& host;
    const Launch& launch;
    const Client& bbd;
    Engine& engine;
    /// May be null.
    report::Meter* meter;
  };

  explicit Volumes(const Setup& setup);

  /// Comes first.
  Status open();
  void obey(const Orders& orders);
  /// Adds their part.
  void describe(WorkerReport& report) const;

  /// For the job's end on this node. It tells the owner what has gone wrong.
  Task<> close();

  // For the leader alone.
  Task<Outcome> stage_in();
  Task<Outcome> stage_out(const std::string& redirect);

 private:
  struct Attached {
    const Volume& planned;
    uint32_t number = 0;
    Fd device{};
    /// Unless the job writes it.
    sealed::Volume* sealed = nullptr;
    std::unique_ptr<fuse::SealedSession> sealed_mount{};
    /// These are for a persistent buffer.
    std::unique_ptr<fabric::Transport> transport{};
    std::unique_ptr<Guest> guest{};
    std::unique_ptr<fuse::Session> mount{};
  };

  Status visit(Attached& volume, const Visit& visit);
  Task<> mount_sealed(Attached& volume);
  static Task<> resume(Attached& volume);
  Async<std::pair<ShelfGrant, Fd>> borrow_shelf(uint32_t volume, ShelfWish wish);
  Async<Guest*> await_guest(uint32_t volume);
  Task<Outcome> stage_in(Attached& volume);
  Task<Outcome> run(const Attached& volume, const Staging& directive, const std::string& redirect);

  Setup setup_;
  const Assignment& assignment_;
  sealed::Library library_;
  GuestCrews crews_;
  std::deque<Attached> volumes_;
  Signal admitted_;
  Phase phase_ = Phase::kForming;
  bool resumed_ = false;
};

}  // namespace cistern::worker

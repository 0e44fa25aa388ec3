#include "bbd/worker/volumes.hpp"

#include "bbd/fs/marks.hpp"
#include "bbd/runtime/log.hpp"
#include "common/control/volume_protocol.hpp"
#include "common/plan/volumes.hpp"

namespace cistern::worker {
namespace {

constexpr Duration kPassPatience = 60s;

bool writes(const Volume& volume) { return volume.kind == Volume::Kind::kWriting; }

Error about(const Volume& volume, const Error& error) {
  return error.within(fmt::format(
      "{}: {} {}", volume.place, volume.is_persistent() ? "persistentdw" : "dataset", volume.name));
}

}  // namespace

Volumes::Volumes(const Setup& setup)
    : setup_(setup),
      assignment_(setup.launch.assignment),
      library_(setup.engine.rpc().service()),
      crews_(setup.engine.staging(), setup.engine.rpc(),
             std::bind_front(&Volumes::await_guest, this)),
      admitted_(setup.loop) {}

Status Volumes::open() {
  const stage::Context& staging = setup_.engine.staging();
  const Launch& launch = setup_.launch;
  for (const Volume& planned : assignment_.plan.volumes) {
    const auto number = static_cast<uint32_t>(volumes_.size());
    Attached& volume = volumes_.emplace_back(planned, number);
    if (launch.mounted)
      volume.device = Fd(kFirstDeviceFd + static_cast<int>(launch.device_count + number));
    if (planned.is_persistent()) {
      TRY_LET(transport, setup_.host.open_transport());
      volume.transport = std::move(transport);
    }
    if (writes(planned) || !launch.mounted) continue;
    sealed::Volume::Borrow borrow;
    if (!planned.is_persistent()) borrow = std::bind_front(&Volumes::borrow_shelf, this, number);
    volume.sealed = &library_.add(
        {staging, setup_.device_pool, setup_.engine.rpc(), assignment_, number, borrow});
    if (borrow) volume.sealed->set_source(staging.trees.of(planned.source), planned.source);
    detach(mount_sealed(volume));
  }
  return kDone;
}

void Volumes::obey(const Orders& orders) {
  phase_ = orders.phase;
  for (Attached& volume : volumes_) {
    if (!volume.transport || volume.number >= orders.visits.size()) continue;
    const Status visited = visit(volume, orders.visits[volume.number]);
    if (!visited) log::warn("{}", about(volume.planned, visited.error()).message);
  }
  const bool joined = setup_.engine.rpc().epoch() != Epoch{};
  if (orders.phase != Phase::kRunning || !joined || std::exchange(resumed_, true)) return;
  for (Attached& volume : volumes_) {
    if (volume.sealed != nullptr) detach(resume(volume));
  }
}

Status Volumes::visit(Attached& volume, const Visit& visit) {
  if (volume.guest) return volume.guest->join(visit.membership);
  const auto pass = std::ranges::find(visit.passes, volume.transport->address(), &Pass::address);
  if (pass == visit.passes.end() || visit.membership.members.empty()) return kDone;
  volume.guest = std::make_unique<Guest>(
      setup_.loop, *volume.transport, visit, *pass, assignment_.owner,
      volume_point(setup_.launch.root, volume.number), writes(volume.planned));
  TRY(volume.guest->join(visit.membership));
  admitted_.notify_all();
  if (volume.sealed != nullptr) {
    volume.sealed->set_source(volume.guest->tree(), std::string(kBufferRoot));
  } else if (volume.device) {
    TRY_LET(mount, fuse::serve_mount(setup_.loop, std::move(volume.device), volume.guest->mount(),
                                     &volume.guest->herald(), setup_.meter));
    volume.mount = std::move(mount);
  }
  return kDone;
}

Task<> Volumes::mount_sealed(Attached& volume) {
  co_await volume.sealed->await_start();
  auto mount = fuse::serve_sealed(
      setup_.loop, std::move(volume.device), *volume.sealed, assignment_,
      volume_point(setup_.launch.root, volume.number), [this] { setup_.host.note_progress(); },
      setup_.meter);
  if (mount) volume.sealed_mount = std::move(*mount);
  if (!mount) log::warn("{}", about(volume.planned, mount.error()).message);
}

/// Without its device, the mount fails its callers and leaves none waiting.
Task<> Volumes::resume(Attached& volume) {
  const Status resumed = co_await volume.sealed->resume();
  if (resumed) co_return;
  log::warn("{}", about(volume.planned, resumed.error()).message);
  volume.device.close();
}

Async<std::pair<ShelfGrant, Fd>> Volumes::borrow_shelf(uint32_t volume, ShelfWish wish) {
  Fd shelf;
  const BorrowShelf request{assignment_.id, volume, wish};
  const Attachments descriptors{.received = &shelf};
  CO_TRY_LET(grant, co_await setup_.bbd.call(request, kCallPatience, descriptors));
  co_return std::pair(grant, std::move(shelf));
}

Async<Guest*> Volumes::await_guest(uint32_t volume) {
  if (volume >= volumes_.size()) co_return fail(EINVAL);
  const std::unique_ptr<Guest>& guest = volumes_[volume].guest;
  co_await admitted_.wait_for(kPassPatience, [&] { return guest != nullptr; });
  if (!guest) co_return fail(EIO, "node {} was not let in", assignment_.share.name);
  co_return guest.get();
}

void Volumes::describe(WorkerReport& report) const {
  for (const Attached& volume : volumes_) {
    report.guest_addresses.push_back(volume.transport ? volume.transport->address() : Bytes());
    if (volume.sealed != nullptr) report.usage.staged_in.bytes += volume.sealed->bytes_staged();
    if (volume.sealed_mount) report.usage.sealed_requests += volume.sealed_mount->requests();
  }
  report.usage.add({.staged_in = crews_.tally().staged_in, .drained = crews_.tally().drained});
}

Task<> Volumes::close() {
  co_await yield(setup_.loop);  // The orders that end the job come here next.
  Outcome news;
  for (Attached& volume : volumes_) {
    if (volume.sealed != nullptr) volume.sealed->stop();
    Status closed = kDone;
    if (volume.sealed_mount) {
      volume.sealed_mount->stop_filling();
      if (std::string failure = volume.sealed_mount->failure(); !failure.empty())
        closed = Error{EIO, std::move(failure)};
    } else if (writes(volume.planned) && phase_ == Phase::kRunning) {
      std::vector<std::string> warnings;
      if (volume.mount) warnings = co_await volume.mount->close();
      for (const std::string& warning : warnings)
        news.warnings.push_back(about(volume.planned, {EIO, warning}).message);
      const auto guest = co_await await_guest(volume.number);
      closed = status_of(guest);
      if (guest) closed = co_await (*guest)->quiesce();
      if (!closed) closed = closed.error().within("the job's last writes may be lost");
    }
    if (!closed) news.warnings.push_back(about(volume.planned, closed.error()).message);
  }
  co_await setup_.host.tell_owner(news);
}

Task<Outcome> Volumes::stage_in() {
  Outcome whole;
  for (Attached& volume : volumes_) {
    if (whole.failure.empty()) whole.add(co_await stage_in(volume));
  }
  co_return whole;
}

Task<Outcome> Volumes::stage_in(Attached& volume) {
  if (volume.transport) {
    const auto guest = co_await await_guest(volume.number);
    Status reached = status_of(guest);
    if (guest) reached = co_await (*guest)->reach();
    if (!reached) co_return Outcome{.failure = about(volume.planned, reached.error()).message};
  }
  if (volume.sealed != nullptr) co_return co_await volume.sealed->attach();
  Outcome whole;
  const std::string nowhere;
  for (const Staging& directive : volume.planned.stage_in) {
    if (whole.failure.empty()) whole.add(co_await run(volume, directive, nowhere));
  }
  co_return whole;
}

Task<Outcome> Volumes::stage_out(const std::string& redirect) {
  Outcome whole;
  for (Attached& volume : volumes_) {
    for (size_t index = 0; index < volume.planned.stage_out.size(); ++index) {
      const std::string mark = fmt::format("staged-out-{}-of-{}", index, volume.number);
      const Status done = co_await fs::find_mark(setup_.engine.buffer(), mark);
      if (done) continue;
      const Outcome outcome = co_await run(volume, volume.planned.stage_out[index], redirect);
      if (outcome.failure.empty())
        std::ignore = co_await fs::leave_mark(setup_.engine.buffer(), mark);
      whole.add(outcome);
    }
  }
  co_return whole;
}

/// Staging calls the top of any buffer by one name, which its messages must not.
Task<Outcome> Volumes::run(const Attached& volume, const Staging& directive,
                           const std::string& redirect) {
  Outcome outcome = co_await crews_.run(volume.number, directive, assignment_.plan.facts, redirect);
  const std::string variable = "$" + variable_of(volume.planned);
  const auto rename_top = [&](std::string& text) {
    for (size_t at = text.find(kBufferRoot); at != std::string::npos;
         at = text.find(kBufferRoot, at + variable.size()))
      text.replace(at, kBufferRoot.size(), variable);
  };
  rename_top(outcome.failure);
  std::ranges::for_each(outcome.warnings, rename_top);
  co_return outcome;
}

}  // namespace cistern::worker

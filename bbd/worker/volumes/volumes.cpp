#include "bbd/worker/volumes/volumes.hpp"

#include "bbd/worker/client/markers.hpp"
#include "common/control/volume_protocol.hpp"
#include "common/plan/volumes.hpp"
#include "common/runtime/log.hpp"

namespace cistern::worker {
namespace {

constexpr Duration kAdmissionTimeout = 60s;

bool writes(const Volume& volume) { return volume.kind == Volume::Kind::kWriting; }

Error about(const Volume& volume, const Error& error) {
  return error.within(fmt::format("{}: {} {}", volume.written_at,
                                  volume.is_persistent() ? "persistentdw" : "dataset",
                                  volume.name));
}

}  // namespace

Volumes::Volumes(const Setup& setup)
    : setup_(setup),
      assignment_(setup.launch.assignment),
      registry_(setup.engine.rpc().service()),
      copy_pools_(setup.engine.staging().context(), setup.engine.rpc(),
                  std::bind_front(&Volumes::await_external_client, this)),
      admitted_(setup.loop) {}

Status Volumes::open() {
  const stage::Context& staging = setup_.engine.staging().context();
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
    dataset::Volume::OpenDirectory open_directory;
    if (!planned.is_persistent())
      open_directory = std::bind_front(&Volumes::open_cache_directory, this, number);
    volume.read_only = &registry_.add(
        {staging, setup_.lanes, setup_.engine.rpc(), assignment_, number, open_directory});
    if (open_directory)
      volume.read_only->set_source(staging.trees.to_read(planned.source), planned.source);
    detach(mount_read_only(volume));
  }
  return kDone;
}

void Volumes::converge_to(const DesiredState& desired) {
  phase_ = desired.phase;
  for (Attached& volume : volumes_) {
    if (!volume.transport || volume.number >= desired.attachments.size()) continue;
    const Status attached = attach(volume, desired.attachments[volume.number]);
    if (!attached) log::warn("{}", about(volume.planned, attached.error()).message);
  }
  const bool joined = setup_.engine.rpc().epoch() != Epoch{};
  if (desired.phase != Phase::kRunning || !joined || std::exchange(resumed_, true)) return;
  for (Attached& volume : volumes_) {
    if (volume.read_only != nullptr) detach(resume(volume));
  }
}

Status Volumes::attach(Attached& volume, const Attachment& attachment) {
  if (volume.external_client) return volume.external_client->join(attachment.membership);
  const auto credential = std::ranges::find(attachment.credentials, volume.transport->address(),
                                            &ClientCredential::address);
  if (credential == attachment.credentials.end() || attachment.membership.members.empty())
    return kDone;
  volume.external_client = std::make_unique<PersistentClient>(
      setup_.loop, setup_.lanes, *volume.transport, attachment, *credential, assignment_.owner,
      volume_point(setup_.launch.root, volume.number), writes(volume.planned));
  TRY(volume.external_client->join(attachment.membership));
  admitted_.notify_all();
  if (volume.read_only != nullptr) {
    volume.read_only->set_source(volume.external_client->tree(), Location::job_files());
  } else if (volume.device) {
    TRY_LET(mount, fuse::serve_mount(setup_.loop, setup_.lanes, std::move(volume.device),
                                     volume.external_client->mount(),
                                     &volume.external_client->change_notifier(), setup_.meter));
    volume.mount = std::move(mount);
  }
  return kDone;
}

Task<> Volumes::mount_read_only(Attached& volume) {
  co_await volume.read_only->await_start();
  auto mount = fuse::serve_dataset(
      setup_.loop, setup_.lanes, std::move(volume.device), *volume.read_only, assignment_,
      volume_point(setup_.launch.root, volume.number), [this] { setup_.host.note_progress(); },
      setup_.meter);
  if (mount) volume.read_only_mount = std::move(*mount);
  if (!mount) log::warn("{}", about(volume.planned, mount.error()).message);
}

Task<> Volumes::resume(Attached& volume) {
  const Status resumed = co_await volume.read_only->resume();
  if (resumed) co_return;
  log::warn("{}", about(volume.planned, resumed.error()).message);
  volume.device.close();
}

Async<std::pair<CacheDirectoryGrant, Fd>> Volumes::open_cache_directory(
    uint32_t volume, CacheDirectoryRequest spec) {
  Fd cache_directory;
  const OpenCacheDirectory request{assignment_.id, volume, spec};
  const PassedFds descriptors{.received = &cache_directory};
  CO_TRY_LET(grant, co_await setup_.bbd.call(request, kCallTimeout, descriptors));
  co_return std::pair(grant, std::move(cache_directory));
}

Async<PersistentClient*> Volumes::await_external_client(uint32_t volume) {
  if (volume >= volumes_.size()) co_return fail(EINVAL);
  const std::unique_ptr<PersistentClient>& external_client = volumes_[volume].external_client;
  co_await admitted_.wait_for(kAdmissionTimeout, [&] { return external_client != nullptr; });
  if (!external_client) co_return fail(EIO, "node {} was not admitted", assignment_.share.name);
  co_return external_client.get();
}

void Volumes::describe(WorkerReport& report) const {
  for (const Attached& volume : volumes_) {
    report.external_client_addresses.push_back(volume.transport ? volume.transport->address()
                                                                : Bytes());
    if (volume.read_only != nullptr)
      report.usage.staged_in.bytes += volume.read_only->bytes_staged();
    if (volume.read_only_mount) report.usage.dataset_requests += volume.read_only_mount->requests();
  }
  report.usage.add(
      {.staged_in = copy_pools_.tally().staged_in, .drained = copy_pools_.tally().drained});
}

Task<> Volumes::close() {
  // The desired state that ends the job reaches the member first. Let converge_to() see it too.
  co_await yield(setup_.loop);
  Outcome outcome;
  for (Attached& volume : volumes_) {
    if (volume.read_only != nullptr) volume.read_only->stop();
    Status closed = kDone;
    if (volume.read_only_mount) {
      volume.read_only_mount->stop_filling();
      if (std::string failure = volume.read_only_mount->failure(); !failure.empty())
        closed = Error{EIO, std::move(failure)};
    } else if (writes(volume.planned) && phase_ == Phase::kRunning) {
      std::vector<std::string> warnings;
      if (volume.mount) warnings = co_await volume.mount->close();
      for (const std::string& warning : warnings)
        outcome.warnings.push_back(about(volume.planned, {EIO, warning}).message);
      const auto external_client = co_await await_external_client(volume.number);
      closed = status_of(external_client);
      if (external_client) closed = co_await (*external_client)->quiesce();
      if (!closed) closed = closed.error().within("the job's last writes may be lost");
    }
    if (!closed) outcome.warnings.push_back(about(volume.planned, closed.error()).message);
  }
  co_await setup_.host.warn_owner(outcome);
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
    const auto external_client = co_await await_external_client(volume.number);
    Status reached = status_of(external_client);
    if (external_client) reached = co_await (*external_client)->reach();
    if (!reached) co_return Outcome{.failure = about(volume.planned, reached.error()).message};
  }
  if (volume.read_only != nullptr) co_return co_await volume.read_only->attach();
  Outcome whole;
  const Location no_redirect;
  for (const Staging& directive : volume.planned.stage_in) {
    if (whole.failure.empty()) whole.add(co_await run(volume, directive, no_redirect));
  }
  co_return whole;
}

Task<Outcome> Volumes::stage_out(const Location& redirect) {
  Outcome whole;
  for (Attached& volume : volumes_) {
    for (size_t index = 0; index < volume.planned.stage_out.size(); ++index) {
      const std::string marker = fmt::format("staged-out-{}-of-{}", index, volume.number);
      const Status done = co_await client::find_marker(setup_.engine.buffer(), marker);
      if (done) continue;
      const Outcome outcome = co_await run(volume, volume.planned.stage_out[index], redirect);
      if (outcome.failure.empty())
        std::ignore = co_await client::create_marker(setup_.engine.buffer(), marker);
      whole.add(outcome);
    }
  }
  co_return whole;
}

/// Staging names the root of any buffer $BB_JOB, so this puts the volume's own variable in its
/// messages.
Task<Outcome> Volumes::run(const Attached& volume, const Staging& directive,
                           const Location& redirect) {
  Outcome outcome =
      co_await copy_pools_.run(volume.number, directive, assignment_.plan.facts, redirect);
  const std::string variable = "$" + variable_of(volume.planned);
  const std::string top = Location::job_files().text();
  const auto rename_top = [&](std::string& text) {
    for (size_t at = text.find(top); at != std::string::npos;
         at = text.find(top, at + variable.size()))
      text.replace(at, top.size(), variable);
  };
  rename_top(outcome.failure);
  std::ranges::for_each(outcome.warnings, rename_top);
  co_return outcome;
}

}  // namespace cistern::worker

#include "bbd/coordinator/services/persistent_registry.hpp"

#include <grp.h>

#include <algorithm>

#include "bbd/coordinator/lifecycle/attachments.hpp"
#include "bbd/coordinator/lifecycle/lifecycle.hpp"
#include "bbd/coordinator/state/permissions.hpp"
#include "common/base/text.hpp"
#include "common/control/client.hpp"
#include "common/plan/site_rules.hpp"
#include "common/plan/volumes.hpp"
#include "common/system/account.hpp"

namespace cistern::coordinator {
namespace {

/// How long the reply to a destroy waits for the nodes to free the space.
constexpr Duration kErasureTimeout = 5s;

/// Each persistent buffer has a worker on every node of the tier.
constexpr size_t kMaxPerUser = 16;
/// Later epochs are kept for readers, so that the data can still be copied out.
constexpr Epoch kLastEpochForWriters{raw(kLastEpoch) / 8 * 7};

bool is_in_group(uint32_t uid, gid_t group) {
  const auto account = find_account(uid);
  return account && std::ranges::count(groups_of(*account, account->gid), group) > 0;
}

Result<Owner> owner_for(uint32_t uid, const PersistentSpec& spec) {
  TRY_LET(account, find_account(uid));
  if (spec.group.empty()) return Owner{uid, account.gid};
  const group* found = ::getgrnam(spec.group.c_str());
  const Owner owner{uid, found != nullptr ? found->gr_gid : 0};
  if (found != nullptr && is_in_group(uid, owner.gid)) return owner;
  return fail(EPERM, "{} is no group of yours; see 'id -Gn'", quote(spec.group));
}

PersistentSpec spec_of(const Record& record) {
  return record.persistence.value_or(Persistence{}).spec;
}

bool may_attach(uint32_t uid, const Record& record) {
  const Owner owner = record.job.owner;
  return owner.uid == uid || (record.job.plan->is_shared && is_in_group(uid, owner.gid));
}

bool have_same_settings(const PersistentSpec& one, const PersistentSpec& other) {
  return std::tie(one.capacity_bytes, one.protection, one.losses, one.group) ==
         std::tie(other.capacity_bytes, other.protection, other.losses, other.group);
}

}  // namespace

void PersistentRegistry::add_handlers(Service& service) {
  service.add(this, &PersistentRegistry::create_persistent);
  service.add(this, &PersistentRegistry::destroy_persistent);
  service.add(this, &PersistentRegistry::await_persistent);
  service.add(this, &PersistentRegistry::list_persistent);
  service.add(this, &PersistentRegistry::await_attach_slot);
}

Status PersistentRegistry::apply_directives(Record& record) {
  if (!record.job.plan) return kDone;
  const Plan& plan = *record.job.plan;
  const uint32_t uid = record.job.owner.uid;
  for (const PersistentSpec& spec : plan.destructions) {
    // A job that is requeued keeps what it has made under that name.
    const BufferPtr old = find_own(uid, spec.name);
    if (old && old->record.persistence.value_or(Persistence{}).creator_job == record.job.id.job)
      continue;
    const auto destroyed = destroy(uid, spec.name);
    if (!destroyed && destroyed.code() != ENOENT) return destroyed.error().within(spec.written_at);
  }
  for (const PersistentSpec& spec : plan.creations) {
    const auto created = create(uid, spec, record.job.id.job);
    if (!created) return created.error().within(spec.written_at);
    record.created.push_back(*created);
  }
  for (const Volume& volume : plan.volumes) {
    const auto persistent = volume.is_persistent() ? find_attachable(uid, volume) : BufferId{};
    if (!persistent) return persistent.error().within(volume.written_at);
    record.desired.attachments.push_back({*persistent});
  }
  return kDone;
}

Result<BufferId> PersistentRegistry::create_persistent(const CreatePersistent& request,
                                                       Caller& caller) {
  const PersistentSpec& spec = request.spec;
  std::vector<Setting> settings{{"name", spec.name},
                                {"capacity", fmt::format("{}B", spec.capacity_bytes)}};
  if (spec.losses) settings.push_back({"losses", std::to_string(*spec.losses)});
  TRY(read_creation(settings));  // Anybody can send this request.
  if (spec.protection > Protection::kParity) return fail(EINVAL);
  return create(caller.uid, spec);
}

Async<> PersistentRegistry::destroy_persistent(const DestroyPersistent& request, Caller& caller) {
  const uint32_t uid = request.owner.value_or(caller.uid);
  if (uid != caller.uid) CO_TRY(check_privileged(caller, config_));
  CO_TRY_LET(buffer, destroy(uid, request.name));
  co_await buffer->changed.wait_for(kErasureTimeout, [&] { return is_finished(buffer->record); });
  co_return kDone;
}

Async<bool> PersistentRegistry::await_persistent(const AwaitPersistent& request, Caller& caller) {
  const BufferPtr buffer = buffers_.find(request.id);
  if (!buffer || buffer->record.job.owner.uid != caller.uid) co_return fail(ENOENT);
  const DesiredState& desired = buffer->record.desired;
  co_await buffer->changed.wait_for(kLongPoll, [&] { return desired.phase >= Phase::kRunning; });
  if (desired.phase == Phase::kReleased) co_return Error{EIO, desired.failure};
  co_return desired.phase == Phase::kRunning;
}

Result<std::vector<PersistentStatus>> PersistentRegistry::list_persistent(
    const ListPersistent& /*request*/, Caller& caller) {
  std::vector<PersistentStatus> statuses;
  for (const BufferPtr& buffer : live_buffers()) {
    const Record& record = buffer->record;
    if (!is_privileged(caller, config_) && !may_attach(caller.uid, record)) continue;
    const auto [spec, idle_since, creator_job] = record.persistence.value_or(Persistence{});
    PersistentStatus& status = statuses.emplace_back(spec.name, spec.group, spec.capacity_bytes,
                                                     spec.protection, status_of(record));
    for (const Record* attached_job : buffers_.jobs_attached_to(record.job.id))
      status.jobs.push_back(attached_job->job.id.job);
    const int64_t expiry = config_.persistent.expiry / 1s;
    if (expiry != 0 && idle_since != 0) status.expires = idle_since + expiry;
  }
  return statuses;
}

/// A job that is going to fail may go on, so that its output says why.
Async<bool> PersistentRegistry::await_attach_slot(const AwaitAttachSlot& request, Caller& caller) {
  CO_TRY(check_privileged(caller, config_));
  CO_TRY_LET(pending, co_await pool_.run([&] { return scheduler_.preview(request.job); }));
  const Job job = pending.value_or(Job{});
  std::vector<PersistentUse> uses;
  for (const Volume& volume : job.plan ? std::span(job.plan->volumes) : std::span<Volume>()) {
    if (!volume.is_persistent()) continue;
    if (const auto persistent = find_attachable(job.owner.uid, volume))
      uses.push_back({*persistent, volume.kind == Volume::Kind::kWriting});
  }
  for (const PersistentUse& use : uses) {  // It must not expire while the job waits for nodes.
    Buffer& persistent = *buffers_.all().at(use.buffer);
    Record next = persistent.record;
    if (next.persistence) next.persistence->idle_since = 0;
    CO_TRY(updater_.update(persistent, std::move(next)));
  }
  if (uses.empty()) attach_queue_.leave(request.job);
  const auto is_taken = [&](const PersistentUse& use) {
    return std::ranges::any_of(buffers_.jobs_attached_to(use.buffer), [&](const Record* other) {
      return conflict(uses, uses_of(*other));
    });
  };
  const Instant deadline = clock_.now() + kLongPoll;
  while (!uses.empty() &&
         !attach_queue_.ask(request.job, uses, std::ranges::none_of(uses, is_taken))) {
    if (clock_.now() >= deadline) co_return false;
    co_await sleep_for(clock_, 500ms);
  }
  co_return true;
}

Result<BufferId> PersistentRegistry::create(uint32_t uid, const PersistentSpec& spec,
                                            uint32_t creator_job) {
  if (const BufferPtr same = find_own(uid, spec.name)) {
    if (have_same_settings(spec_of(same->record), spec)) return same->record.job.id;
    return fail(EEXIST,
                "you have a persistent buffer {} with other settings; destroy it first, or "
                "use another name",
                quote(spec.name));
  }
  uint64_t taken = 0;
  size_t count = 0;
  for (const BufferPtr& other : live_buffers()) {
    if (other->record.job.owner.uid != uid) continue;
    taken += other->record.job.plan->capacity_bytes;
    ++count;
  }
  if (count >= kMaxPerUser)
    return fail(EDQUOT, "a user can have {} persistent buffers; destroy one first", kMaxPerUser);
  TRY(check_quota(spec.capacity_bytes, taken, config_));
  TRY_LET(owner, owner_for(uid, spec));

  // Numbers follow the clock, so that none comes twice when records have been forgotten.
  BufferId id{0, static_cast<uint32_t>(clock_.wall_ns() / 1'000'000'000)};
  while (buffers_.find(id)) ++id.restart;
  const Plan plan{.capacity_bytes = spec.capacity_bytes,
                  .protection = spec.protection,
                  .losses = spec.losses,
                  .pool = kPersistentPool,
                  .facts = {.directory = "/"},
                  .is_shared = !spec.group.empty()};
  Job job{.id = id, .owner = owner, .plan = plan, .title = "the persistent buffer " + spec.name};
  for (const std::string& node : config_.persistent.nodes) {
    if (node_registry_.can_hold(node, kPersistentPool)) job.nodes.push_back({node, {}});
  }
  if (job.nodes.empty())
    return fail(ENODEV, "no node for persistent buffers is up; tell an administrator");
  Record record = new_record(std::move(job), {});
  record.started_by_hook = true;
  record.persistence = {spec, 0, creator_job};
  TRY(updater_.create(std::move(record)));
  return id;
}

Result<BufferPtr> PersistentRegistry::destroy(uint32_t uid, const std::string& name) {
  const BufferPtr buffer = find_own(uid, name);
  if (!buffer) return fail(ENOENT, "there is no persistent buffer {} of yours", quote(name));
  if (const auto attached_jobs = buffers_.jobs_attached_to(buffer->record.job.id);
      !attached_jobs.empty()) {
    return fail(EBUSY, "the persistent buffer {} is in use by job {}; destroy it after that",
                quote(name), attached_jobs.front()->job.id.job);
  }
  Record next = buffer->record;
  coordinator::destroy(next, "it has been destroyed");
  TRY(updater_.update(*buffer, std::move(next)));
  return buffer;
}

std::vector<BufferPtr> PersistentRegistry::live_buffers() const {
  std::vector<BufferPtr> found;
  for (const auto& [id, buffer] : buffers_.all()) {
    if (id.job != 0) break;
    if (is_live_persistent(buffer->record)) found.push_back(buffer);
  }
  return found;
}

BufferPtr PersistentRegistry::find_own(uint32_t uid, const std::string& name) const {
  for (const BufferPtr& buffer : live_buffers()) {
    if (buffer->record.job.owner.uid == uid && spec_of(buffer->record).name == name) return buffer;
  }
  return nullptr;
}

Result<BufferId> PersistentRegistry::find_attachable(uint32_t uid, const Volume& volume) const {
  // Another user's buffer must be named with its owner, or anybody could create one under a name
  // that others use.
  uint32_t owner = uid;
  if (!volume.owner.empty()) {
    TRY_LET(account, find_account(volume.owner));
    owner = account.uid;
  }
  const BufferPtr persistent = find_own(owner, volume.name);
  if (!persistent || !may_attach(uid, persistent->record)) {
    return fail(ENOENT, "no persistent buffer {} is {}; see 'bbctl persistent list'",
                quote(volume.name),
                owner == uid ? "yours, and another's needs owner=" : "that user's and open to you");
  }
  if (volume.kind == Volume::Kind::kWriting &&
      persistent->record.desired.membership.epoch > kLastEpochForWriters)
    return fail(EROFS, "the workers of {} were restarted too often; copy it out with mode=ro",
                quote(volume.name));
  // Staging heeds no permissions in a buffer.
  if (owner == uid || (volume.stage_in.empty() && volume.stage_out.empty()))
    return persistent->record.job.id;
  return fail(EPERM, "only its owner can stage to or from {}; copy the files in the job",
              quote(volume.name));
}

}  // namespace cistern::coordinator

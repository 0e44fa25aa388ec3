// The coordinator's registry of persistent buffers.
#include <grp.h>

#include "bbd/coordinator/coordinator.hpp"
#include "common/base/text.hpp"
#include "common/control/client.hpp"
#include "common/plan/site_rules.hpp"
#include "common/plan/volumes.hpp"
#include "common/system/account.hpp"

namespace cistern::coordinator {
namespace {

/// For the nodes to give their room back.
constexpr Duration kErasureTimeout = 5s;

/// Each has a worker on every node of the tier.
constexpr size_t kMaxOfUser = 16;
/// What is left after this is for getting the data out.
constexpr Epoch kLastEpochForWriters{raw(kLastEpoch) / 8 * 7};

bool is_member(uint32_t uid, gid_t group) {
  const auto account = find_account(uid);
  return account && std::ranges::count(groups_of(*account, account->gid), group) > 0;
}

Result<Owner> owner_for(uint32_t uid, const PersistentSpec& spec) {
  TRY_LET(account, find_account(uid));
  if (spec.group.empty()) return Owner{uid, account.gid};
  const group* found = ::getgrnam(spec.group.c_str());
  const Owner owner{uid, found != nullptr ? found->gr_gid : 0};
  if (found != nullptr && is_member(uid, owner.gid)) return owner;
  return fail(EPERM, "{} is no group of yours; see 'id -Gn'", quote(spec.group));
}

PersistentSpec spec_of(const Record& record) {
  return record.persistence.value_or(Persistence{}).spec;
}

bool is_open_to(uint32_t uid, const Record& record) {
  const Owner owner = record.job.owner;
  return owner.uid == uid || (record.job.plan->is_shared && is_member(uid, owner.gid));
}

bool are_alike(const PersistentSpec& one, const PersistentSpec& other) {
  return std::tie(one.capacity_bytes, one.protection, one.losses, one.group) ==
         std::tie(other.capacity_bytes, other.protection, other.losses, other.group);
}

}  // namespace

Result<BufferId> Coordinator::create_persistent(const CreatePersistent& request, Caller& caller) {
  const PersistentSpec& spec = request.spec;
  std::vector<Setting> settings{{"name", spec.name},
                                {"capacity", fmt::format("{}B", spec.capacity_bytes)}};
  if (spec.losses) settings.push_back({"losses", std::to_string(*spec.losses)});
  TRY(read_creation(settings));  // Anybody can send this request.
  if (spec.protection > Protection::kParity) return fail(EINVAL);
  return create(caller.uid, spec);
}

Async<> Coordinator::destroy_persistent(const DestroyPersistent& request, Caller& caller) {
  const uint32_t uid = request.owner.value_or(caller.uid);
  if (uid != caller.uid) CO_TRY(check_site(caller));
  CO_TRY_LET(buffer, destroy(uid, request.name));
  co_await buffer->changed.wait_for(kErasureTimeout, [&] { return is_finished(buffer->record); });
  co_return kDone;
}

Async<bool> Coordinator::await_persistent(const AwaitPersistent& request, Caller& caller) {
  const BufferPtr buffer = buffers_.contains(request.id) ? buffers_[request.id] : nullptr;
  if (!buffer || buffer->record.job.owner.uid != caller.uid) co_return fail(ENOENT);
  const DesiredState& desired = buffer->record.desired;
  co_await buffer->changed.wait_for(kLongPoll, [&] { return desired.phase >= Phase::kRunning; });
  if (desired.phase == Phase::kReleased) co_return Error{EIO, desired.failure};
  co_return desired.phase == Phase::kRunning;
}

Result<std::vector<PersistentStatus>> Coordinator::list_persistent(
    const ListPersistent& /*request*/, Caller& caller) {
  std::vector<PersistentStatus> statuses;
  for (const BufferPtr& buffer : job_state()) {
    const Record& record = buffer->record;
    if (!is_site(caller) && !is_open_to(caller.uid, record)) continue;
    const auto [spec, idle_since, maker] = record.persistence.value_or(Persistence{});
    PersistentStatus& status = statuses.emplace_back(spec.name, spec.group, spec.capacity_bytes,
                                                     spec.protection, status_of(record));
    for (const Record* attached_job : jobs_attached_to(record.job.id))
      status.jobs.push_back(attached_job->job.id.job);
    const int64_t expiry = config_.persistent.expiry / 1s;
    if (expiry != 0 && idle_since != 0) status.expires = idle_since + expiry;
  }
  return statuses;
}

/// It is spread over all of the site's nodes for such buffers that are up.
Result<BufferId> Coordinator::create(uint32_t uid, const PersistentSpec& spec, uint32_t maker) {
  if (const BufferPtr same = find_own(uid, spec.name)) {
    if (are_alike(spec_of(same->record), spec)) return same->record.job.id;
    return fail(EEXIST,
                "you have a persistent buffer {} with other settings; destroy it first, or "
                "use another name",
                quote(spec.name));
  }
  uint64_t taken = 0;
  size_t count = 0;
  for (const BufferPtr& other : job_state()) {
    if (other->record.job.owner.uid != uid) continue;
    taken += other->record.job.plan->capacity_bytes;
    ++count;
  }
  if (count >= kMaxOfUser)
    return fail(EDQUOT, "a user can have {} persistent buffers; destroy one first", kMaxOfUser);
  TRY(check_quota(spec.capacity_bytes, taken, config_));
  TRY_LET(owner, owner_for(uid, spec));

  // Numbers follow the clock, so that none comes twice when records have been forgotten.
  BufferId id{0, static_cast<uint32_t>(clock_.wall_ns() / 1'000'000'000)};
  while (buffers_.contains(id)) ++id.restart;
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
  record.persistence = {spec, 0, maker};
  TRY(admit(std::move(record)));
  return id;
}

Result<Coordinator::BufferPtr> Coordinator::destroy(uint32_t uid, const std::string& name) {
  const BufferPtr buffer = find_own(uid, name);
  if (!buffer) return fail(ENOENT, "there is no persistent buffer {} of yours", quote(name));
  if (const auto attached_jobs = jobs_attached_to(buffer->record.job.id); !attached_jobs.empty()) {
    return fail(EBUSY, "the persistent buffer {} is in use by job {}; destroy it after that",
                quote(name), attached_jobs.front()->job.id.job);
  }
  Record next = buffer->record;
  coordinator::destroy(next, "it has been destroyed");
  TRY(update(*buffer, std::move(next)));
  return buffer;
}

Status Coordinator::apply_persistent_directives(Record& record) {
  if (!record.job.plan) return kDone;
  const Plan& plan = *record.job.plan;
  const uint32_t uid = record.job.owner.uid;
  for (const PersistentSpec& spec : plan.destructions) {
    // A job that is requeued keeps what it has made under that name.
    const BufferPtr old = find_own(uid, spec.name);
    if (old && old->record.persistence.value_or(Persistence{}).maker == record.job.id.job) continue;
    const auto destroyed = destroy(uid, spec.name);
    if (!destroyed && destroyed.code() != ENOENT) return destroyed.error().within(spec.place);
  }
  for (const PersistentSpec& spec : plan.creations) {
    const auto created = create(uid, spec, record.job.id.job);
    if (!created) return created.error().within(spec.place);
    record.created.push_back(*created);
  }
  for (const Volume& volume : plan.volumes) {
    const auto host = volume.is_persistent() ? find_host(uid, volume) : BufferId{};
    if (!host) return host.error().within(volume.place);
    record.desired.attachments.push_back({*host});
  }
  return kDone;
}

std::vector<Coordinator::BufferPtr> Coordinator::job_state() const {
  std::vector<BufferPtr> found;
  for (auto next = buffers_.begin(); next != buffers_.end() && next->first.job == 0; ++next) {
    if (is_live_persistent(next->second->record)) found.push_back(next->second);
  }
  return found;
}

Coordinator::BufferPtr Coordinator::find_own(uint32_t uid, const std::string& name) const {
  for (const BufferPtr& buffer : job_state()) {
    if (buffer->record.job.owner.uid == uid && spec_of(buffer->record).name == name) return buffer;
  }
  return nullptr;
}

Result<BufferId> Coordinator::find_host(uint32_t uid, const Volume& volume) const {
  // Another's is taken only by its owner's name, or anybody could plant one under a name in use.
  uint32_t owner = uid;
  if (!volume.owner.empty()) {
    TRY_LET(account, find_account(volume.owner));
    owner = account.uid;
  }
  const BufferPtr host = find_own(owner, volume.name);
  if (!host || !is_open_to(uid, host->record)) {
    return fail(ENOENT, "no persistent buffer {} is {}; see 'bbctl persistent list'",
                quote(volume.name),
                owner == uid ? "yours, and another's needs owner=" : "that user's and open to you");
  }
  if (volume.kind == Volume::Kind::kWriting &&
      host->record.desired.membership.epoch > kLastEpochForWriters)
    return fail(EROFS, "the workers of {} were restarted too often; copy it out with mode=ro",
                quote(volume.name));
  // Staging heeds no permissions in a buffer.
  if (owner == uid || (volume.stage_in.empty() && volume.stage_out.empty()))
    return host->record.job.id;
  return fail(EPERM, "only its owner can stage to or from {}; copy the files in the job",
              quote(volume.name));
}

std::vector<const Record*> Coordinator::jobs_attached_to(BufferId host) const {
  std::vector<const Record*> attached_jobs;
  for (const auto& [id, buffer] : buffers_) {
    if (std::ranges::count(uses_of(buffer->record), host, &Use::host) > 0)
      attached_jobs.push_back(&buffer->record);
  }
  return attached_jobs;
}

void Coordinator::add_relations(const Record& record, Observations& observed) const {
  std::vector<BufferId> hosts = record.created;
  for (const Use& use : uses_of(record)) hosts.push_back(use.host);
  for (const BufferId host : hosts) {
    if (buffers_.contains(host)) observed.hosts[host] = &buffers_.at(host)->record;
    if (!record.attached)
      std::ranges::copy(jobs_attached_to(host), std::back_inserter(observed.attached_jobs));
  }
  if (!record.persistence) return;
  observed.attached_jobs = jobs_attached_to(record.job.id);
  // A dropped node is erased, so one is waited for unless a job needs what its partners have. Slurm
  // may not know these nodes, so silence counts as being down.
  observed.may_drop_nodes = !observed.attached_jobs.empty() && !observed.recovering &&
                            record.job.plan->protection != Protection::kNone;
  for (size_t node = 0; node < observed.silent.size(); ++node) {
    if (!observed.silent[node]) continue;
    observed.down.insert(node);
    observed.unresponsive.insert(node);
  }
}

/// What fails here is done again within a tick.
void Coordinator::tell_relations(const Record& record) {
  std::vector<BufferId> others;
  others.reserve(record.desired.attachments.size());
  for (const Attachment& attachment : record.desired.attachments)
    others.push_back(attachment.buffer);
  if (record.persistence) {
    for (const Record* attached_job : jobs_attached_to(record.job.id))
      others.push_back(attached_job->job.id);
  }
  for (const BufferId id : others) {
    const auto other = buffers_.find(id);
    if (other != buffers_.end()) std::ignore = update(*other->second, other->second->record);
  }
}

}  // namespace cistern::coordinator

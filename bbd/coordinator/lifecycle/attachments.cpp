#include "bbd/coordinator/lifecycle/attachments.hpp"

#include "bbd/coordinator/lifecycle/notices.hpp"
#include "bbd/worker/fabric/derived_keys.hpp"
#include "common/base/text.hpp"

namespace cistern::coordinator {
namespace {

/// Returns a job's workers as external clients, without their ids. A node that the job has dropped
/// is left out, and so holds no lease or lock.
std::vector<ExternalClient> wanted_external_clients(const Record& persistent,
                                                    const Record& attached_job) {
  std::vector<ExternalClient> clients;
  std::optional<Credentials> user;
  if (attached_job.job.owner.uid != persistent.job.owner.uid)
    user = {attached_job.job.owner.uid, attached_job.groups};
  for (const PersistentUse& use : uses_of(attached_job)) {
    for (size_t node = 0; use.buffer == persistent.job.id && node < attached_job.nodes.size();
         ++node) {
      const std::vector<Bytes>& addresses =
          member_report(attached_job, node).external_client_addresses;
      if (host_of(attached_job, node) == node && use.volume < addresses.size() &&
          persistent.desired.phase == Phase::kRunning)
        clients.push_back(
            {kExternalIdBase, addresses[use.volume], attached_job.job.id, use.writes, user});
    }
  }
  return clients;
}

void update_external_clients(Record& record, const Observations& observed) {
  ExternalClientList& list = record.desired.external_clients;
  std::map<std::pair<BufferId, std::string>, NodeId> ids;
  for (const ExternalClient& client : list.external_clients)
    ids[{client.job, std::string(text_of(client.address))}] = client.node;
  list.external_clients.clear();
  for (const Record* attached_job : observed.attached_jobs) {
    if (!attached_job->attached) continue;
    for (ExternalClient& client : wanted_external_clients(record, *attached_job)) {
      const auto known = ids.find({client.job, std::string(text_of(client.address))});
      if (known == ids.end()) list.newest = NodeId{raw(list.newest) + 1};
      client.node = known == ids.end() ? list.newest : known->second;
      list.external_clients.push_back(std::move(client));
    }
  }
}

void advance_persistent(Record& record, Persistence& persistence, const Observations& observed) {
  update_external_clients(record, observed);
  for (const Record* attached_job : observed.attached_jobs) {
    // Its notices go to the output of its owner's last job.
    if (attached_job->job.owner.uid == record.job.owner.uid && !attached_job->job.output.empty())
      record.job.output = attached_job->job.output;
  }
  if (!observed.attached_jobs.empty()) {
    persistence.idle_since = 0;
  } else if (persistence.idle_since == 0) {
    persistence.idle_since = observed.now;
  } else if (observed.persistent_expiry != 0 && !observed.node_missing &&
             observed.grace_left(observed.persistent_expiry) == 0 &&
             observed.now > persistence.idle_since + observed.persistent_expiry) {
    destroy(record, "it went unused for too long, and has expired");
    queue_notice(record, "warning",
                 record.desired.failure + "; make it again with create_persistent");
  }
}

Attachment attachment_to(const Record& persistent, BufferId job) {
  const Plan& plan = *persistent.job.plan;
  Attachment attachment{persistent.job.id,
                        plan.bytes_per_node(static_cast<uint32_t>(persistent.nodes.size())),
                        plan.protection, persistent.desired.membership};
  for (const ExternalClient& client : persistent.desired.external_clients.external_clients) {
    if (client.job == job)
      attachment.credentials.push_back({client.node, client.address,
                                        fabric::external_client_key(persistent.key, client.node),
                                        client.user});
  }
  return attachment;
}

}  // namespace

std::vector<PersistentUse> uses_of(const Record& record) {
  std::vector<PersistentUse> uses;
  const Phase phase = record.desired.phase;
  for (size_t index = 0; phase != Phase::kReleased && index < record.desired.attachments.size();
       ++index) {
    const Volume& volume = record.job.plan->volumes.at(index);
    if (volume.is_persistent() && (phase <= Phase::kRunning || !volume.stage_out.empty()))
      uses.push_back(
          {record.desired.attachments[index].buffer, volume.kind == Volume::Kind::kWriting, index});
  }
  return uses;
}

bool conflict(std::span<const PersistentUse> ours, std::span<const PersistentUse> theirs) {
  return std::ranges::find_first_of(
             ours, theirs, [](const PersistentUse& one, const PersistentUse& other) {
               return one.buffer == other.buffer && (one.writes || other.writes);
             }) != ours.end();
}

void advance_attachments(Record& record, const Observations& observed) {
  if (record.persistence) {
    advance_persistent(record, *record.persistence, observed);
    return;
  }
  // All at once, so that two jobs never wait for each other.
  const std::vector<PersistentUse> uses = uses_of(record);
  const auto conflicts = [&](const Record* other) {
    return other->attached && conflict(uses, uses_of(*other));
  };
  record.attached = record.attached || (observed.predecessors.empty() &&
                                        std::ranges::none_of(observed.attached_jobs, conflicts));
  for (const PersistentUse& use : uses) {
    const auto persistent = observed.persistent_buffers.find(use.buffer);
    if (record.attached && persistent != observed.persistent_buffers.end())
      record.desired.attachments[use.volume] = attachment_to(*persistent->second, record.job.id);
  }
}

Result<bool> are_persistent_buffers_ready(const Record& record, const Observations& observed) {
  bool ready = record.attached || record.persistence;
  for (const auto& [id, persistent] : observed.persistent_buffers) {
    if (persistent->persistence && !is_live_persistent(*persistent)) {
      return fail(EIO, "the persistent buffer {}: {}", quote(persistent->persistence->spec.name),
                  persistent->desired.failure);
    }
    ready = ready && persistent->desired.phase == Phase::kRunning;
  }
  for (const PersistentUse& use : uses_of(record))
    ready =
        ready && record.desired.attachments[use.volume].credentials.size() == record.nodes.size();
  return ready;
}

bool is_live_persistent(const Record& record) {
  return record.persistence && record.desired.phase != Phase::kReleased;
}

void destroy(Record& record, const std::string& reason) {
  record.desired.phase = Phase::kReleased;
  record.desired.job_over = true;
  record.desired.failure = reason;
  ++record.desired.revision;
}

}  // namespace cistern::coordinator

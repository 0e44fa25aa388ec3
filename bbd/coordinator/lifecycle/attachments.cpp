#include "bbd/coordinator/lifecycle/attachments.hpp"

#include "bbd/coordinator/lifecycle/membership.hpp"
#include "bbd/coordinator/lifecycle/notices.hpp"
#include "bbd/worker/fabric/derived_keys.hpp"
#include "common/base/text.hpp"

namespace cistern::coordinator {
namespace {

/// Without their numbers. A node that its job has lost is no guest, and so holds no lease or lock.
std::vector<ExternalClient> wanted_external_clients(const Record& host,
                                                    const Record& attached_job) {
  std::vector<ExternalClient> external_clients;
  std::optional<Credentials> user;
  if (attached_job.job.owner.uid != host.job.owner.uid)
    user = {attached_job.job.owner.uid, attached_job.groups};
  for (const Use& use : uses_of(attached_job)) {
    for (size_t node = 0; use.host == host.job.id && node < attached_job.nodes.size(); ++node) {
      const std::vector<Bytes>& addresses = worker_of(attached_job, node).external_client_addresses;
      if (host_of(attached_job, node) == node && use.volume < addresses.size() &&
          host.desired.phase == Phase::kRunning)
        external_clients.push_back(
            {kExternalIdBase, addresses[use.volume], attached_job.job.id, use.writes, user});
    }
  }
  return external_clients;
}

void update_external_clients(Record& record, const Observations& observed) {
  ExternalClientList& list = record.desired.external_clients;
  std::map<std::pair<BufferId, std::string>, NodeId> numbers;
  for (const ExternalClient& external_client : list.external_clients)
    numbers[{external_client.job, std::string(text_of(external_client.address))}] =
        external_client.node;
  list.external_clients.clear();
  for (const Record* attached_job : observed.attached_jobs) {
    if (!attached_job->attached) continue;
    for (ExternalClient& external_client : wanted_external_clients(record, *attached_job)) {
      const auto known =
          numbers.find({external_client.job, std::string(text_of(external_client.address))});
      if (known == numbers.end()) list.newest = NodeId{raw(list.newest) + 1};
      external_client.node = known == numbers.end() ? list.newest : known->second;
      list.external_clients.push_back(std::move(external_client));
    }
  }
}

void advance_host(Record& record, Persistence& persistence, const Observations& observed) {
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
  } else if (observed.expiry != 0 && !observed.node_missing &&
             observed.grace_left(observed.expiry) == 0 &&
             observed.now > persistence.idle_since + observed.expiry) {
    destroy(record, "it went unused for too long, and has expired");
    tell(record, "warning", record.desired.failure + "; make it again with create_persistent");
  }
}

Attachment attachment_to(const Record& host, BufferId job) {
  const Plan& plan = *host.job.plan;
  Attachment attachment{host.job.id, plan.bytes_per_node(static_cast<uint32_t>(host.nodes.size())),
                        plan.protection, host.desired.membership};
  for (const ExternalClient& external_client : host.desired.external_clients.external_clients) {
    if (external_client.job == job)
      attachment.credentials.push_back({external_client.node, external_client.address,
                                        fabric::external_client_key(host.key, external_client.node),
                                        external_client.user});
  }
  return attachment;
}

}  // namespace

std::vector<Use> uses_of(const Record& record) {
  std::vector<Use> uses;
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

bool conflict(std::span<const Use> ours, std::span<const Use> theirs) {
  return std::ranges::find_first_of(ours, theirs, [](const Use& one, const Use& other) {
           return one.host == other.host && (one.writes || other.writes);
         }) != ours.end();
}

void advance_attachments(Record& record, const Observations& observed) {
  if (record.persistence) {
    advance_host(record, *record.persistence, observed);
    return;
  }
  // All at once, so that two jobs never wait for each other.
  const std::vector<Use> uses = uses_of(record);
  const auto is_in_the_way = [&](const Record* other) {
    return other->attached && conflict(uses, uses_of(*other));
  };
  record.attached =
      record.attached || (observed.predecessors.empty() &&
                          std::ranges::none_of(observed.attached_jobs, is_in_the_way));
  for (const Use& use : uses) {
    const auto host = observed.hosts.find(use.host);
    if (record.attached && host != observed.hosts.end())
      record.desired.attachments[use.volume] = attachment_to(*host->second, record.job.id);
  }
}

Result<bool> are_hosts_ready(const Record& record, const Observations& observed) {
  bool ready = record.attached || record.persistence;
  for (const auto& [id, host] : observed.hosts) {
    if (host->persistence && !is_live_persistent(*host)) {
      return fail(EIO, "the persistent buffer {}: {}", quote(host->persistence->spec.name),
                  host->desired.failure);
    }
    ready = ready && host->desired.phase == Phase::kRunning;
  }
  for (const Use& use : uses_of(record))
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

#include "bbd/coordinator/visits.hpp"

#include "bbd/coordinator/membership.hpp"
#include "bbd/coordinator/notices.hpp"
#include "bbd/fabric/guest_key.hpp"
#include "common/text.hpp"

namespace cistern::coordinator {
namespace {

/// Without their numbers. A node that its job has lost is no guest, and so holds no lease or lock.
std::vector<GuestEntry> wanted_guests(const Record& host, const Record& visitor) {
  std::vector<GuestEntry> guests;
  std::optional<Credentials> user;
  if (visitor.job.owner.uid != host.job.owner.uid) user = {visitor.job.owner.uid, visitor.groups};
  for (const Use& use : uses_of(visitor)) {
    for (size_t node = 0; use.host == host.job.id && node < visitor.nodes.size(); ++node) {
      const std::vector<Bytes>& addresses = worker_of(visitor, node).guest_addresses;
      if (host_of(visitor, node) == node && use.volume < addresses.size() &&
          host.orders.phase == Phase::kRunning)
        guests.push_back({kNoGuest, addresses[use.volume], visitor.job.id, use.writes, user});
    }
  }
  return guests;
}

void update_guests(Record& record, const Circumstances& circumstances) {
  GuestList& list = record.orders.guests;
  std::map<std::pair<BufferId, std::string>, NodeId> numbers;
  for (const GuestEntry& guest : list.guests)
    numbers[{guest.job, std::string(text_of(guest.address))}] = guest.node;
  list.guests.clear();
  for (const Record* visitor : circumstances.visitors) {
    if (!visitor->attached) continue;
    for (GuestEntry& guest : wanted_guests(record, *visitor)) {
      const auto known = numbers.find({guest.job, std::string(text_of(guest.address))});
      if (known == numbers.end()) list.newest = NodeId{raw(list.newest) + 1};
      guest.node = known == numbers.end() ? list.newest : known->second;
      list.guests.push_back(std::move(guest));
    }
  }
}

void advance_host(Record& record, Persistence& persistence, const Circumstances& circumstances) {
  update_guests(record, circumstances);
  for (const Record* visitor : circumstances.visitors) {
    // Its notices go to the output of its owner's last job.
    if (visitor->job.owner.uid == record.job.owner.uid && !visitor->job.output.empty())
      record.job.output = visitor->job.output;
  }
  if (!circumstances.visitors.empty()) {
    persistence.idle_since = 0;
  } else if (persistence.idle_since == 0) {
    persistence.idle_since = circumstances.now;
  } else if (circumstances.expiry != 0 && !circumstances.node_missing &&
             circumstances.grace_left(circumstances.expiry) == 0 &&
             circumstances.now > persistence.idle_since + circumstances.expiry) {
    destroy(record, "it went unused for too long, and has expired");
    tell(record, "warning", record.orders.failure + "; make it again with create_persistent");
  }
}

Visit visit_to(const Record& host, BufferId job) {
  const Plan& plan = *host.job.plan;
  Visit visit{host.job.id, plan.bytes_per_node(static_cast<uint32_t>(host.nodes.size())),
              plan.protection, host.orders.membership};
  for (const GuestEntry& guest : host.orders.guests.guests) {
    if (guest.job == job)
      visit.passes.push_back(
          {guest.node, guest.address, fabric::guest_key(host.key, guest.node), guest.user});
  }
  return visit;
}

}  // namespace

std::vector<Use> uses_of(const Record& record) {
  std::vector<Use> uses;
  const Phase phase = record.orders.phase;
  for (size_t index = 0; phase != Phase::kReleased && index < record.orders.visits.size();
       ++index) {
    const Volume& volume = record.job.plan->volumes.at(index);
    if (volume.is_persistent() && (phase <= Phase::kRunning || !volume.stage_out.empty()))
      uses.push_back(
          {record.orders.visits[index].buffer, volume.kind == Volume::Kind::kWriting, index});
  }
  return uses;
}

bool conflict(std::span<const Use> ours, std::span<const Use> theirs) {
  return std::ranges::find_first_of(ours, theirs, [](const Use& one, const Use& other) {
           return one.host == other.host && (one.writes || other.writes);
         }) != ours.end();
}

void advance_visits(Record& record, const Circumstances& circumstances) {
  if (record.persistence) {
    advance_host(record, *record.persistence, circumstances);
    return;
  }
  // All at once, so that two jobs never wait for each other.
  const std::vector<Use> uses = uses_of(record);
  const auto is_in_the_way = [&](const Record* other) {
    return other->attached && conflict(uses, uses_of(*other));
  };
  record.attached =
      record.attached || (circumstances.predecessors.empty() &&
                          std::ranges::none_of(circumstances.visitors, is_in_the_way));
  for (const Use& use : uses) {
    const auto host = circumstances.hosts.find(use.host);
    if (record.attached && host != circumstances.hosts.end())
      record.orders.visits[use.volume] = visit_to(*host->second, record.job.id);
  }
}

Result<bool> are_hosts_ready(const Record& record, const Circumstances& circumstances) {
  bool ready = record.attached || record.persistence;
  for (const auto& [id, host] : circumstances.hosts) {
    if (host->persistence && !is_standing(*host)) {
      return fail(EIO, "the persistent buffer {}: {}", quote(host->persistence->wish.name),
                  host->orders.failure);
    }
    ready = ready && host->orders.phase == Phase::kRunning;
  }
  for (const Use& use : uses_of(record))
    ready = ready && record.orders.visits[use.volume].passes.size() == record.nodes.size();
  return ready;
}

bool is_standing(const Record& record) {
  return record.persistence && record.orders.phase != Phase::kReleased;
}

void destroy(Record& record, const std::string& reason) {
  record.orders.phase = Phase::kReleased;
  record.orders.job_over = true;
  record.orders.failure = reason;
  ++record.orders.revision;
}

}  // namespace cistern::coordinator

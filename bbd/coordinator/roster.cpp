#include "bbd/coordinator/roster.hpp"

#include "common/control/client.hpp"

namespace cistern::coordinator {
namespace {

/// For the nodes to get in touch with a coordinator that has just started.
constexpr Duration kReconnection = 10s;
constexpr Duration kDeliveryPatience = 15s;
/// So that a summons fits in a frame.
constexpr size_t kLettersAtOnce = 4;

}  // namespace

void Roster::summon(const Job& job) {
  for (const NodeShare& node : job.nodes) {
    Entry& entry = entry_of(node.name);
    if (entry.summons.insert(job.id).second) entry.summoned.notify_all();
  }
}

void Roster::dismiss(const Job& job) {
  for (const NodeShare& node : job.nodes) entry_of(node.name).summons.erase(job.id);
}

void Roster::note_figures(const NodeFigures& node) {
  Entry& entry = entry_of(node.name);
  entry.pools = node.pools;
  entry.fabric = node.fabric;
  entry.last_heard = clock_.now();
}

void Roster::note_trouble(const std::string& node, const std::string& pool,
                          const std::string& trouble) {
  for (PoolFigures& figures : entry_of(node).pools) {
    if (figures.name == pool) figures.trouble = trouble;
  }
}

Task<Summons> Roster::await(const AwaitSummons& request) {
  note_figures(request.node);
  Entry& entry = entry_of(request.node.name);
  for (const Errand& done : request.done) {
    std::erase_if(entry.errands, [&](const Errand& open) { return open.number == done.number; });
    if (surveys_.contains(done.number)) surveys_[done.number][request.node.name] = done.found;
    answered_.notify_all();
  }
  std::vector<BufferId> news;
  co_await entry.summoned.wait_for(kLongPoll, [&] {
    news.clear();
    std::ranges::copy_if(entry.summons, std::back_inserter(news),
                         [&](BufferId id) { return std::ranges::count(request.known, id) == 0; });
    return !news.empty() || !entry.errands.empty() ||
           entry.letters.upper_bound(request.last_letter) != entry.letters.end();
  });
  Summons summons{std::move(news), entry.errands};
  for (auto next = entry.letters.upper_bound(request.last_letter);
       next != entry.letters.end() && summons.letters.size() < kLettersAtOnce; ++next)
    summons.letters.push_back(next->second);
  co_return summons;
}

Async<> Roster::deliver(std::string node, Letter letter) {
  const uint64_t number = letter.number = ++last_letter_;
  Entry& entry = entry_of(node);
  entry.letters[number] = std::move(letter);
  entry.summoned.notify_all();
  const std::optional<Status>& answer = deliveries_[number];
  co_await answered_.wait_for(kDeliveryPatience, [&] { return answer.has_value(); });
  const Status appended = answer.value_or(fail(ENOTCONN, "its bbd does not answer"));
  entry.letters.erase(number);
  deliveries_.erase(number);
  co_return appended ? appended : appended.error().within("node " + node);
}

void Roster::acknowledge(const ReportLetter& report) {
  if (deliveries_.contains(report.number)) deliveries_[report.number] = report.appended;
  answered_.notify_all();
}

Task<std::set<std::string>> Roster::nodes_up() {
  for (std::set<std::string> up;; co_await sleep_for(clock_, 200ms)) {
    for (const auto& [name, entry] : nodes_) {
      if (is_up(entry)) up.insert(name);
    }
    if (!up.empty() || clock_.now() - started_ >= kReconnection) co_return up;
  }
}

Task<DatasetSurvey> Roster::survey(const ShelfFilter& filter) {
  const uint64_t number = ++last_survey_;
  const auto& answers = surveys_[number];
  size_t asked = 0;
  for (auto& [name, entry] : nodes_) {
    if (!is_up(entry)) continue;
    ++asked;
    entry.errands.push_back({number, filter});
    entry.summoned.notify_all();
  }
  co_await answered_.wait_for(kLongPoll, [&] { return answers.size() == asked; });

  DatasetSurvey survey;
  for (auto& [name, entry] : nodes_) {
    std::erase_if(entry.errands, [&](const Errand& open) { return open.number == number; });
    if (!answers.contains(name)) survey.silent_nodes.push_back(name);
  }
  std::map<std::tuple<uint32_t, std::string, std::string>, DatasetStatus> datasets;
  for (const auto& [node, shelves] : answers) {
    for (const ShelfStatus& shelf : shelves) {
      DatasetStatus& dataset = datasets[{shelf.uid, shelf.name, shelf.source}];
      const ShelfStatus& so_far = dataset.total;
      dataset.total = {shelf.uid,
                       shelf.name,
                       shelf.source,
                       so_far.bytes + shelf.bytes,
                       std::max(so_far.used_ns, shelf.used_ns),
                       so_far.in_use || shelf.in_use};
      dataset.nodes.push_back(node);
    }
  }
  for (auto& entry : datasets) survey.datasets.push_back(std::move(entry.second));
  surveys_.erase(number);
  co_return survey;
}

bool Roster::can_hold(const std::string& node, const std::string& pool) const {
  const auto found = nodes_.find(node);
  if (found == nodes_.end() || !found->second.last_heard)
    return clock_.now() - started_ < kReconnection;
  const std::vector<PoolFigures>& pools = found->second.pools;
  const auto figures = std::ranges::find(pools, pool, &PoolFigures::name);
  return is_up(found->second) && figures != pools.end() && figures->trouble.empty();
}

bool Roster::is_up(const Entry& entry) const {
  return entry.last_heard && clock_.now() - *entry.last_heard <= kCallPatience;
}

std::vector<NodeFigures> Roster::figures() const {
  std::vector<NodeFigures> all;
  all.reserve(nodes_.size());
  for (const auto& [name, entry] : nodes_) {
    all.push_back({name, entry.pools, is_up(entry), entry.fabric});
  }
  return all;
}

Roster::Entry& Roster::entry_of(const std::string& node) {
  return nodes_.try_emplace(node, Entry{Signal(clock_)}).first->second;
}

}  // namespace cistern::coordinator

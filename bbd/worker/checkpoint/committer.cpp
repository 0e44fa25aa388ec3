#include "bbd/worker/checkpoint/committer.hpp"

#include "common/encoding/record_file.hpp"

namespace cistern::checkpoint {

Committer::Committer(const stage::Context& staging, fabric::Rpc& rpc, client::Names& names,
                     const Assignment& assignment)
    : staging_(staging), rpc_(rpc), names_(names), assignment_(assignment) {
  rpc.service().add(this, &Committer::begin);
  rpc.service().add(this, &Committer::part_stored);
  rpc.service().add(this, &Committer::await_room);
  rpc.service().add(this, &Committer::drain_state);
}

void Committer::note_job_end() {
  for (auto& entry : sets_) entry.second.note_job_end();
}

Task<Outcome> Committer::finish(const Location& redirect) {
  Outcome outcome;
  if (const Status found = co_await find_sets(); !found) outcome.failure = found.error().message;
  for (auto& entry : sets_) outcome.add(co_await entry.second.finish(redirect));
  co_return outcome;
}

std::vector<CheckpointProgress> Committer::progress() const {
  std::vector<CheckpointProgress> all;
  all.reserve(sets_.size());
  for (const auto& entry : sets_) all.push_back(entry.second.progress());
  return all;
}

Async<std::string> Committer::begin(const BeginSet& request) {
  const Settle settle{request.checkpoint_set};
  CO_TRY(co_await rpc_.call_all(settle));
  CO_TRY_LET(protection_warning, co_await make_directory(request.checkpoint_set));
  CO_TRY_LET(warning, co_await set_for(request.checkpoint_set).lock_destination());
  CO_TRY(co_await write_set_file(request.checkpoint_set));
  CO_TRY(co_await set_for(request.checkpoint_set).reset(request.checkpoint_set));
  co_return warning.empty() ? protection_warning : warning;
}

Async<> Committer::part_stored(const PartStored& request) {
  return set_for(request.part.checkpoint_set).add_part(request);
}

Async<> Committer::await_room(const AwaitRoom& request) {
  co_await set_for(request.checkpoint_set).await_room();
  co_return kDone;
}

Async<DrainStatus> Committer::drain_state(const DrainState& request) {
  SetCommitter& set = set_for(request.question.checkpoint_set);
  CO_TRY(co_await set.load_newest());
  co_return co_await set.drain_state(request.question.wait);
}

SetCommitter& Committer::set_for(const CheckpointSet& checkpoint_set) {
  return sets_
      .try_emplace(directory_name(checkpoint_set), staging_, checkpoint_set, assignment_.title,
                   saves_)
      .first->second;
}

Async<std::string> Committer::make_directory(const CheckpointSet& checkpoint_set) {
  const Protection wanted =
      assignment_.plan.protection_for(checkpoint_set.policy, assignment_.node_count);
  if (wanted != Protection::kNone && assignment_.node_count == 1) {
    co_return fail(EINVAL, "protection={} needs two nodes or more; leave it out",
                   to_string(wanted));
  }
  CO_TRY_LET(shortfall,
             wanted == Protection::kNone ? std::string() : check_domains(checkpoint_set));
  const client::Dentry dentry{metadata::kCheckpointsRoot, directory_name(checkpoint_set)};
  auto found = co_await names_.make_directory(dentry, 0755, assignment_.owner, wanted);
  if (found.code() == EEXIST) found = co_await names_.lookup(dentry);
  CO_TRY(found);
  const Protection present = protection_of(found->inode);
  if (present == wanted) co_return shortfall;
  co_return fmt::format("{} keeps protection={}, with which this job first opened it",
                        quote(checkpoint_set.name), to_string(present));
}

Result<std::string> Committer::check_domains(const CheckpointSet& checkpoint_set) const {
  std::set<uint64_t> domains;
  bool has_lost_node = false;
  for (uint32_t node = 0; node < rpc_.node_count(); ++node) {
    domains.insert(rpc_.member(NodeId{node}).domain);
    has_lost_node = has_lost_node || rpc_.member(NodeId{node}).failover_target;
  }
  if (domains.size() > 1) return std::string();
  if (checkpoint_set.policy.protection && !has_lost_node) {
    return fail(
        EINVAL,
        "protection={} needs nodes in two failure domains, and the job has one; leave it out",
        to_string(*checkpoint_set.policy.protection));
  }
  return fmt::format(
      "the job's nodes are in one failure domain, so a version of {} is safe from the loss of that "
      "only once it has drained",
      quote(checkpoint_set.name));
}

Async<> Committer::write_set_file(const CheckpointSet& checkpoint_set) {
  stage::FileSystem& buffer = staging_.trees.buffer();
  const Location path = join_path(directory_of(checkpoint_set), kSetFile);
  const Location temp_file = path.with_suffix(".new");
  const Bytes description = pack_record(checkpoint_set);
  CO_TRY(co_await stage::remove_all(buffer, temp_file));
  CO_TRY(co_await stage::write_new(buffer, temp_file, description));
  CO_TRY(co_await buffer.rename(temp_file, path));
  co_return co_await buffer.sync_directory(directory_of(checkpoint_set));
}

Async<> Committer::find_sets() {
  stage::FileSystem& buffer = staging_.trees.buffer();
  const Location root = Location::checkpoints();
  CO_TRY_LET(names, co_await buffer.list(root));
  for (const std::string& name : names) {
    const auto text = co_await stage::read_text(buffer, join_path(join_path(root, name), kSetFile));
    if (text.code() == ENOENT) continue;  // Not a set, or one whose open failed.
    if (!text) co_return text.error();
    CO_TRY_LET(checkpoint_set,
               unpack_record<CheckpointSet>(bytes_of(*text), released::checkpoint_set));
    CO_TRY(co_await set_for(checkpoint_set).reset(checkpoint_set));
  }
  co_return kDone;
}

}  // namespace cistern::checkpoint

#include "bbd/checkpoint/committer.hpp"

#include "common/record_file.hpp"

namespace cistern::checkpoint {

Committer::Committer(const stage::Context& staging, fabric::Rpc& rpc, fs::Names& names,
                     const Assignment& assignment)
    : staging_(staging), rpc_(rpc), names_(names), assignment_(assignment) {
  rpc.service().add(this, &Committer::begin);
  rpc.service().add(this, &Committer::part_stored);
  rpc.service().add(this, &Committer::await_room);
  rpc.service().add(this, &Committer::drain_state);
}

void Committer::note_job_end() {
  for (auto& entry : series_) entry.second.note_job_end();
}

Task<Outcome> Committer::finish(const std::string& redirect) {
  Outcome outcome;
  if (const Status found = co_await find_streams(); !found) outcome.failure = found.error().message;
  for (auto& entry : series_) outcome.add(co_await entry.second.finish(redirect));
  co_return outcome;
}

std::vector<CheckpointProgress> Committer::progress() const {
  std::vector<CheckpointProgress> all;
  all.reserve(series_.size());
  for (const auto& entry : series_) all.push_back(entry.second.progress());
  return all;
}

Async<std::string> Committer::begin(const BeginStream& request) {
  const Settle settle{request.stream};
  CO_TRY(co_await rpc_.call_all(settle));
  CO_TRY_LET(caveat, co_await make_directory(request.stream));
  CO_TRY_LET(warning, co_await series_of(request.stream).claim());
  CO_TRY(co_await describe_in_buffer(request.stream));
  CO_TRY(co_await series_of(request.stream).reset(request.stream));
  co_return warning.empty() ? caveat : warning;
}

Async<> Committer::part_stored(const PartStored& request) {
  return series_of(request.part.stream).add_part(request);
}

Async<> Committer::await_room(const AwaitRoom& request) {
  co_await series_of(request.stream).await_room();
  co_return kDone;
}

Async<DrainNews> Committer::drain_state(const DrainState& request) {
  Series& series = series_of(request.question.stream);
  CO_TRY(co_await series.recall());
  co_return co_await series.drain_state(request.question.wait);
}

Series& Committer::series_of(const Stream& stream) {
  return series_.try_emplace(directory_name(stream), staging_, stream, assignment_.title, saves_)
      .first->second;
}

/// All that is saved there takes its protection from it.
Async<std::string> Committer::make_directory(const Stream& stream) {
  const Protection wanted = assignment_.plan.protection_for(stream.policy, assignment_.node_count);
  if (wanted != Protection::kNone && assignment_.node_count == 1) {
    co_return fail(EINVAL, "protection={} needs two nodes or more; leave it out",
                   to_string(wanted));
  }
  CO_TRY_LET(shortfall, wanted == Protection::kNone ? std::string() : check_domains(stream));
  const fs::Place place{meta::kCheckpointsRoot, directory_name(stream)};
  auto found = co_await names_.make_directory(place, 0755, assignment_.owner, wanted);
  if (found.code() == EEXIST) found = co_await names_.lookup(place);
  CO_TRY(found);
  const Protection present = protection_of(found->inode);
  if (present == wanted) co_return shortfall;
  co_return fmt::format("{} keeps protection={}, with which this job first opened it",
                        quote(stream.name), to_string(present));
}

/// A job that has lost nodes is never refused, since it is about to restore.
Result<std::string> Committer::check_domains(const Stream& stream) const {
  std::set<uint64_t> domains;
  bool bereaved = false;
  for (uint32_t node = 0; node < rpc_.node_count(); ++node) {
    domains.insert(rpc_.member(NodeId{node}).domain);
    bereaved = bereaved || rpc_.member(NodeId{node}).heir;
  }
  if (domains.size() > 1) return std::string();
  if (stream.policy.protection && !bereaved) {
    return fail(
        EINVAL,
        "protection={} needs nodes in two failure domains, and the job has one; leave it out",
        to_string(*stream.policy.protection));
  }
  return fmt::format(
      "the job's nodes are in one failure domain, so a version of {} is safe from the loss of that "
      "only once it has drained",
      quote(stream.name));
}

Async<> Committer::describe_in_buffer(const Stream& stream) {
  stage::Tree& buffer = staging_.trees.buffer;
  const std::string path = join_path(directory_of(stream), kStreamFile);
  const std::string draft = path + ".new";
  const Bytes description = pack_record(stream);
  CO_TRY(co_await stage::remove_all(buffer, draft));
  CO_TRY(co_await stage::write_new(buffer, draft, description));
  CO_TRY(co_await buffer.rename(draft, path));
  co_return co_await buffer.sync_directory(directory_of(stream));
}

/// Includes the streams that an earlier leader process knew.
Async<> Committer::find_streams() {
  stage::Tree& buffer = staging_.trees.buffer;
  const std::string root(fs::kCheckpointsPath);
  CO_TRY_LET(names, co_await buffer.list(root));
  for (const std::string& name : names) {
    const auto text =
        co_await stage::read_text(buffer, join_path(join_path(root, name), kStreamFile));
    if (text.code() == ENOENT) continue;  // No stream, or one whose open failed.
    if (!text) co_return text.error();
    CO_TRY_LET(stream, unpack_record<Stream>(bytes_of(*text), released::stream));
    CO_TRY(co_await series_of(stream).reset(stream));
  }
  co_return kDone;
}

}  // namespace cistern::checkpoint

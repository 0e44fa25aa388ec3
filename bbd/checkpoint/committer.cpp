#include "bbd/checkpoint/committer.hpp"

namespace cistern::checkpoint {

Committer::Committer(const stage::Context& staging, fabric::Rpc& rpc)
    : staging_(staging), rpc_(rpc) {
  rpc.service().add(this, &Committer::begin);
  rpc.service().add(this, &Committer::part_stored);
  rpc.service().add(this, &Committer::drain_state);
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

Async<> Committer::begin(const BeginStream& request) {
  const Settle settle{request.stream};
  CO_TRY(co_await rpc_.call_all(settle));
  CO_TRY(co_await describe_in_buffer(request.stream));
  co_return co_await series_of(request.stream).reset(request.stream);
}

Async<> Committer::part_stored(const PartStored& request) {
  return series_of(request.part.stream).add_part(request);
}

Async<bool> Committer::drain_state(const DrainState& request) {
  const Stream& stream = request.question.stream;
  if (!series_.contains(directory_name(stream))) {  // This leader was restarted since the open.
    CO_TRY(co_await series_of(stream).reset(stream));
  }
  co_return co_await series_of(stream).drain_state(request.question.wait);
}

Series& Committer::series_of(const Stream& stream) {
  return series_.try_emplace(directory_name(stream), staging_, stream).first->second;
}

Async<> Committer::describe_in_buffer(const Stream& stream) {
  stage::Tree& buffer = staging_.trees.buffer;
  const std::string path = join_path(directory_of(stream), kStreamFile);
  const std::string draft = path + ".new";
  const Bytes description = wire::encode(stream);
  CO_TRY(co_await stage::make_directories(buffer, directory_of(stream)));
  CO_TRY(co_await stage::remove_all(buffer, draft));
  CO_TRY(co_await stage::write_new(buffer, draft, description));
  co_return co_await buffer.rename(draft, path);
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
    CO_TRY_LET(stream, wire::decode<Stream>(bytes_of(*text)));
    CO_TRY(co_await series_of(stream).reset(stream));
  }
  co_return kDone;
}

}  // namespace cistern::checkpoint

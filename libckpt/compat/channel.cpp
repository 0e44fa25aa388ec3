#include "libckpt/compat/channel.hpp"

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "libckpt/base/warning.hpp"
#include "stage/checkpoint/publication.hpp"
#include "stage/checkpoint/retention.hpp"
#include "stage/posix/posix_tree.hpp"

namespace cistern::ckpt::compat {
namespace {

/// Forwards to a group that it does not own. A Checkpoint must own its group, but the channels of a
/// layer share one.
class SharedGroup final : public Group {
 public:
  explicit SharedGroup(Group& group) : group_(group) {}

  [[nodiscard]] uint32_t rank() const override { return group_.rank(); }
  [[nodiscard]] uint32_t size() const override { return group_.size(); }
  [[nodiscard]] uint32_t ranks_on_node() const override { return group_.ranks_on_node(); }
  void maximize(std::span<int64_t> values) override { group_.maximize(values); }
  void broadcast(Bytes& bytes, uint32_t from) override { group_.broadcast(bytes, from); }
  std::vector<Bytes> gather(ByteView bytes) override { return group_.gather(bytes); }

 private:
  Group& group_;
};

Result<Options> options_for(const std::string& name, const ChannelOptions& channel_options,
                            const std::optional<CheckpointPolicy>& directive) {
  CheckpointPolicy policy{Location::file_system(channel_options.destination), channel_options.keep,
                          channel_options.drain_every};
  policy.protection = channel_options.protection;
  if (directive && policy.destination.empty()) policy.destination = directive->destination;
  if (directive && !policy.protection) policy.protection = directive->protection;
  return read_options(name, "fresh=yes", policy);
}

bool is_in_buffer(const Checkpoint& checkpoint, const stage::Version& version) {
  return parent_of(version.directory) != checkpoint.checkpoint_set().directory();
}

Result<std::vector<VersionSummary>> summarize(const Checkpoint& checkpoint) {
  TRY_LET(versions, checkpoint.versions());
  std::map<int64_t, VersionSummary, std::greater<>> by_number;
  for (const stage::Version& version : versions) {
    const Result<Manifest>& manifest = version.manifest;
    const bool in_buffer = is_in_buffer(checkpoint, version);
    if (manifest) {
      by_number.try_emplace(manifest->version,
                            VersionSummary{manifest->version, manifest->kind, manifest->label,
                                           manifest->ranks, in_buffer});
      continue;
    }
    if (manifest.code() != EIO && manifest.code() != ENOENT) return manifest.error();
    warn("passing over a damaged version: " + manifest.error().message);
    if (!in_buffer) by_number.try_emplace(version.number(), VersionSummary{version.number()});
  }
  std::vector<VersionSummary> saved;
  saved.reserve(by_number.size());
  for (const auto& entry : by_number) saved.push_back(entry.second);
  return saved;
}

/// The directory is renamed first, to a name that the next open removes if this is interrupted.
Status remove_from_buffer(const std::string& directory) {
  const std::string renamed =
      fmt::format("{}/{}{}", parent_of(directory), kPendingPrefix, name_of(directory));
  if (std::rename(directory.c_str(), renamed.c_str()) != 0)
    return fail_errno("cannot remove {}", quote(directory));
  return remove_all(renamed);
}

}  // namespace

Result<Channel> Channel::open(Group& group, const std::string& name,
                              const ChannelOptions& channel_options) {
  const auto open_on = [&](const ChannelOptions& options) {
    return Checkpoint::open(std::make_unique<SharedGroup>(group), [&](const auto& directive) {
      return options_for(name, options, directive);
    });
  };
  auto opened = open_on(channel_options);
  // One configuration serves jobs of all sizes, and SCR and VELOC themselves run on a single node.
  // So a protection that needs more nodes is not an error.
  if (opened.code() == EINVAL && channel_options.protection) {
    const std::string refusal = opened.error().message;
    opened =
        open_on({channel_options.destination, channel_options.keep, channel_options.drain_every});
    if (opened && group.rank() == 0)
      warn(fmt::format("{} cannot have the redundancy that is set ({})", quote(name), refusal));
  }
  TRY(opened);
  return Channel(group, std::move(*opened));
}

Result<std::vector<VersionSummary>> Channel::list() {
  await(Level::kProtected);
  return group_->run_on_rank_0([&] { return summarize(*checkpoint_); });
}

Result<std::optional<Candidate>> Channel::verify(const VersionSummary& saved) {
  if (saved.kind.empty()) return std::optional<Candidate>();
  auto found = checkpoint_->find_intact(saved.kind, saved.version);
  if (found.code() == EIO || found.code() == ENOENT) return std::optional<Candidate>();
  return found;
}

void Channel::await_previous_save() { await(due_level()); }

Status Channel::confirm(Level level) {
  if (save_failed_) level = std::max(level, due_level());
  if (level == Level::kCaptured) return kDone;
  Status reached = checkpoint_->wait(level);
  save_failed_ = !reached;
  return reached;
}

Status Channel::flush() {
  TRY(checkpoint_->wait(Level::kDrained));
  return group_->run_on_rank_0([&] {
    InlinePool pool;
    const auto tree = stage::make_posix_tree(pool);
    return run_blocking(stage::publish_names(*tree, checkpoint_->checkpoint_set().directory()));
  });
}

Status Channel::remove(const std::function<bool(const std::string&)>& should_remove,
                       bool with_files) {
  // Wait for the drain, so that nothing else works in the directory, and so that newer versions are
  // safe before these are removed.
  TRY(checkpoint_->wait(Level::kDrained));
  return group_->run_on_rank_0([&]() -> Status {
    InlinePool pool;
    const auto tree = stage::make_posix_tree(pool);
    TRY_LET(versions, checkpoint_->versions());
    for (const stage::Version& version : versions) {
      if (!version.manifest || !should_remove(version.manifest->label)) continue;
      if (is_in_buffer(*checkpoint_, version)) {
        TRY(remove_from_buffer(version.directory.text()));
        continue;
      }
      if (with_files) TRY(run_blocking(stage::unpublish(*tree, version)));
      TRY(run_blocking(stage::remove_version(*tree, version)));
    }
    return kDone;
  });
}

void Channel::await(Level level) {
  const Status reached = checkpoint_->wait(level);
  if (reached) return;
  save_failed_ = true;
  if (group_->rank() == 0) warn(reached.error().message);
}

Level Channel::due_level() const {
  return checkpoint_->checkpoint_set().policy.drain_every == 1 ? Level::kDrained
                                                               : Level::kProtected;
}

std::string link_path(const CheckpointSet& checkpoint_set, const std::string& path) {
  return std::filesystem::path(path).lexically_relative(checkpoint_set.directory().text());
}

}  // namespace cistern::ckpt::compat

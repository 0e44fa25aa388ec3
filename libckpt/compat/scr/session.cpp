#include "libckpt/compat/scr/session.hpp"

#include <scr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "libckpt/base/paths.hpp"

namespace cistern::ckpt::compat::scr {
namespace {

/// The directory in a version that corresponds to the prefix directory.
constexpr const char* kPrefixFolder = "prefix";

Status check_dataset(const std::string& name, int flags) {
  if (flags < SCR_FLAG_NONE || flags > (SCR_FLAG_CHECKPOINT | SCR_FLAG_OUTPUT))
    return fail(EINVAL, "{} is no combination of SCR_FLAG_CHECKPOINT and SCR_FLAG_OUTPUT", flags);
  if (name.size() < SCR_MAX_FILENAME && is_utf8(name)) return kDone;
  return fail(EINVAL, "a dataset's name must be UTF-8, and under {} bytes", SCR_MAX_FILENAME);
}

}  // namespace

Status Session::begin_call(std::string_view arguments) {
  Status idle = kDone;
  if (writing_) idle = fail(EINVAL, "a dataset has been started; complete it first");
  if (restarting_) idle = fail(EINVAL, "a restart has been started; complete it first");
  return status_of(group_.begin(
      Call::kBeginSave,
      {idle, static_cast<int64_t>(fingerprint(arguments)), "the dataset's name or flags"}));
}

Status Session::start_output(const std::string& name, int flags) {
  Status started = begin_call(fmt::format("{} {}", flags, name));
  if (writing_ || restarting_) return started;
  restart_choice_.reset();
  // A dataset that is not a checkpoint is of no use unless it reaches the prefix directory.
  Writing writing{(flags & SCR_FLAG_CHECKPOINT) != 0, flags != SCR_FLAG_CHECKPOINT};
  if (started) started = check_dataset(name, flags);
  if (started) started = begin_dataset(writing, name);
  writing.started = started;
  writing_ = std::move(writing);
  return started;
}

Status Session::begin_dataset(const Writing& writing, const std::string& name) {
  Channel& channel = catalog_.channel(writing.is_output);
  if (writing.is_output) {
    const Status drained = channel->wait(Level::kDrained);
    if (!drained) return drained.error().within("the output before this one is still waiting");
  } else {
    channel.await_previous_save();
  }
  const int64_t id = catalog_.take_id();
  channel->tag(
      label_of(name.empty() ? fmt::format("scr.dataset.{}", id) : name, writing.is_checkpoint),
      false);
  return channel->begin_save(id);
}

Result<bool> Session::complete_output(bool valid) {
  if (!writing_) return fail(EINVAL, "no dataset has been started");
  Writing writing = std::move(*writing_);
  writing_.reset();
  if (!writing.started) return fail(ECANCELED, "the dataset could not be started");

  Channel& channel = catalog_.channel(writing.is_output);
  Status ready = await_shared_names(writing);
  if (ready)
    ready =
        channel->link({{kPrefixFolder, link_path(channel->checkpoint_set(), setup_.real_prefix)}});
  const Status ended = channel->end(valid && ready);
  TRY(ready);
  TRY(ended);
  // Unless each save waits for the drain of the one before, any earlier one may still be draining.
  std::set<uint64_t>& undrained = undrained_files_.at(writing.is_output ? 1 : 0);
  if (!channel->is_buffered() || channel->checkpoint_set().policy.drain_every == 1)
    undrained.clear();
  undrained.merge(writing.files);
  // Without a buffer it is this process that commits, and it may be killed once it has returned.
  TRY(channel.confirm(writing.is_output || !channel->is_buffered() ? Level::kProtected
                                                                   : Level::kCaptured));
  if (writing.is_checkpoint) schedule_.note_checkpoint(writing.begun);
  return writing.is_checkpoint;
}

Status Session::await_shared_names(const Writing& writing) {
  std::set<uint64_t>& others = undrained_files_.at(writing.is_output ? 0 : 1);
  int64_t shared =
      std::ranges::count_if(writing.files, [&](uint64_t file) { return others.contains(file); });
  TRY(group_.agree(writing.routed, {&shared, 1}));
  if (shared == 0) return kDone;
  TRY(catalog_.channel(!writing.is_output)->wait(Level::kDrained));
  others.clear();
  return kDone;
}

Result<std::optional<std::string>> Session::have_restart() {
  TRY(begin_call());
  if (!restart_choice_) {
    TRY_LET(found, catalog_.find_restart());
    restart_choice_ = std::move(found);
  }
  return restart_choice_ ? std::optional(restart_choice_->name) : std::nullopt;
}

Result<std::string> Session::start_restart() {
  TRY_LET(name, have_restart());
  if (!name) return fail(ENOENT, "there is no checkpoint; ask SCR_Have_restart first");
  restarting_ = true;
  return *name;
}

Status Session::complete_restart(bool valid) {
  if (!std::exchange(restarting_, false)) return fail(EINVAL, "no restart has been started");
  const RestartChoice restart_choice =
      std::exchange(restart_choice_, std::nullopt).value_or(RestartChoice{});
  Status read = group_.agree(valid ? Status(kDone)
                                   : fail(ECANCELED, "{} could not be read, so it is passed over",
                                          quote(restart_choice.name)));
  if (!read) catalog_.pass_over(restart_choice.id);
  return read;
}

Result<std::string> Session::route(const std::string& name) {
  if (restarting_ && restart_choice_) return route_to_read(*restart_choice_, name);
  if (!writing_) return name;
  Writing& writing = *writing_;
  Result<std::string> path = route_to_write(writing, name);
  if (writing.routed) writing.routed = status_of(path);
  return path;
}

Result<std::string> Session::under_prefix(const std::string& name) const {
  const std::string plain = std::filesystem::path(absolute_path(name)).lexically_normal();
  const auto inside = [&](const std::string& path) -> std::string {
    for (const std::string& prefix : {setup_.real_prefix, setup_.prefix}) {
      if (is_within(path, prefix) && path.size() > prefix.size())
        return path.substr(join_path(prefix, "").size());
    }
    return "";
  };
  std::string rest = inside(plain);
  if (rest.empty()) rest = inside(resolve_parent(name));
  if (!rest.empty() && !is_within(rest, ".scr")) return join_path(kPrefixFolder, rest);
  return fail(EINVAL, "{} must lie under SCR_PREFIX, which is {}, and not in its .scr",
              quote(plain), quote(setup_.prefix));
}

Result<std::string> Session::route_to_write(Writing& writing, const std::string& name) {
  if (!writing.started) return fail(ECANCELED, "the dataset could not be started");
  TRY_LET(file, under_prefix(name));
  TRY_LET(path, catalog_.channel(writing.is_output)->path(file));
  if (path.size() >= SCR_MAX_FILENAME)
    return fail(ENAMETOOLONG, "{} is longer than SCR_MAX_FILENAME allows", quote(path));
  writing.files.insert(fingerprint(file));
  return path;
}

Result<std::string> Session::route_to_read(const RestartChoice& restart_choice,
                                           const std::string& name) const {
  const Error missing =
      fail(ENOENT, "{} holds no file {}", quote(restart_choice.name), quote(name));
  if (!restart_choice.version) {
    if (::access(name.c_str(), R_OK) != 0) return missing;
    return absolute_path(name);
  }
  const Result<std::string> file = under_prefix(name);
  if (file) {
    std::string path = join_path(restart_choice.version->directory, *file);
    if (::access(path.c_str(), R_OK) == 0) return path;
  }
  // Older programs give only the last part of the name.
  const std::vector<ManifestFile>& files = restart_choice.version->manifest.files;
  const auto matches = [&](const ManifestFile& each) { return name_of(each.name) == name; };
  if (std::ranges::count_if(files, matches) != 1) return missing;
  return join_path(restart_choice.version->directory, std::ranges::find_if(files, matches)->name);
}

Status Session::set_current(const std::string& name) {
  TRY(begin_call(name));
  restart_choice_.reset();
  return catalog_.set_current(name);
}

Status Session::remove(const std::string& name, bool with_files) {
  TRY(begin_call(name));
  if (name.empty()) return fail(EINVAL, "the dataset's name is NULL or empty");
  restart_choice_.reset();
  return catalog_.remove(name, with_files);
}

Status Session::close() {
  Status outcome = kDone;
  for (const bool of_outputs : {false, true}) {
    Channel& channel = catalog_.channel(of_outputs);
    const bool flushes = channel->checkpoint_set().policy.drain_every != kNeverDue;
    const Status flushed = flushes ? channel.flush() : Status(kDone);
    const Status closed = channel->close();
    if (outcome) outcome = flushed ? closed : flushed;
  }
  return outcome;
}

}  // namespace cistern::ckpt::compat::scr

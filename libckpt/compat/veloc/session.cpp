#include "libckpt/compat/veloc/session.hpp"

#include <veloc/defs.h>

#include <algorithm>
#include <cctype>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "libckpt/base/paths.hpp"

namespace cistern::ckpt::compat::veloc {
namespace {

Status check_arguments(const std::string& name, int version) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  if (name.empty() || !std::ranges::all_of(name, allowed))
    return fail(EINVAL, "{} cannot be a name; use letters, digits, '_' and '.'", quote(name));
  if (version < 0) return fail(EINVAL, "version {} is negative", version);
  return kDone;
}

Error not_restarting() { return fail(EINVAL, "no restart has begun; call VELOC_Restart_begin"); }
Error not_saving() { return fail(EINVAL, "no checkpoint has begun; call VELOC_Checkpoint_begin"); }
Error still_saving() { return fail(EINVAL, "a checkpoint has begun; call VELOC_Checkpoint_end"); }
Error both_kinds() { return fail(EINVAL, "a version holds memory or files, and not both"); }

}  // namespace

Result<VersionSet*> Session::begin_call(const std::string& name, int version) {
  const auto arguments = static_cast<int64_t>(fingerprint(fmt::format("{} {}", version, name)));
  TRY(group_->begin(Call::kBeginSave, {saving_ ? still_saving() : check_arguments(name, version),
                                       arguments, "the name or the version"}));
  if (const auto known = version_sets_.find(name); known != version_sets_.end())
    return &known->second;
  TRY_LET(version_set, VersionSet::open(*group_, setup_, name, single_));
  return &version_sets_.emplace(name, std::move(version_set)).first->second;
}

const Memory& Session::memory_for(const std::string& name) {
  return memories_[name].empty() ? memories_[""] : memories_[name];
}

Status Session::begin_checkpoint(const std::string& name, int version, bool may_route) {
  TRY_LET(version_set, begin_call(name, version));
  restarting_.reset();
  version_set->prepare();
  if (may_route) TRY(version_set->channel()->begin_save(version));
  saving_ = {name, version_set, version,
             may_route ? Saving::Holds::kFiles : Saving::Holds::kNothing};
  return kDone;
}

Status Session::save_memory(const Result<Selection>& selection) {
  if (!saving_) return not_saving();
  Saving& saving = *saving_;
  Result<Memory> chosen = selection ? Result<Memory>(memory_for(saving.name)) : selection.error();
  if (chosen) std::erase_if(*chosen, [&](const auto& each) { return !selection->has(each.first); });
  capture_if_any_asks(saving, chosen);
  return saving.status;
}

bool Session::capture_if_any_asks(Saving& saving, const std::optional<Result<Memory>>& mine) {
  Status ready = mine ? status_of(*mine) : Status(kDone);
  if (!saving.original.empty()) ready = both_kinds();
  if (!mine && saving.holds == Saving::Holds::kMemory)
    ready = fail(EINVAL, "the ranks disagree on how often to save their memory in one version");
  const Memory none;
  const Memory& memory = mine && *mine ? **mine : none;
  int64_t slots = mine ? static_cast<int64_t>(memory.size()) : -1;
  group_->maximize({&slots, 1});
  if (slots < 0) return false;

  if (ready && slots == 0) ready = fail(EINVAL, "no memory is protected, or none is selected");
  discard(saving);  // The last call is the one that counts.
  saving.status = group_->agree(ready);
  if (saving.status)
    saving.status = saving.version_set->capture(saving.version, memory, static_cast<size_t>(slots));
  if (saving.status) saving.holds = Saving::Holds::kMemory;
  return true;
}

void Session::discard(Saving& saving) {
  Channel& channel = saving.version_set->channel();
  const Saving::Holds held = std::exchange(saving.holds, Saving::Holds::kNothing);
  if (held == Saving::Holds::kFiles) std::ignore = channel->end(false);
  if (held == Saving::Holds::kMemory) std::ignore = channel->finish_save(false);
}

Status Session::end_checkpoint(bool success) {
  if (!saving_) return not_saving();
  Saving saving = std::move(*saving_);
  saving_.reset();
  while (capture_if_any_asks(saving, std::nullopt)) {
  }
  if (saving.status && !success) saving.status = fail(ECANCELED, "the program says that it failed");
  int64_t routed = saving.original.empty() ? 0 : 1;
  Status status = group_->agree(saving.status, {&routed, 1});
  const bool of_files = saving.holds != Saving::Holds::kMemory;
  if (status && of_files && routed == 0)
    status = fail(EINVAL, "it holds neither memory nor a file");
  if (!status) {
    discard(saving);
    return status.error().within(
        fmt::format("version {} of {} is thrown away", saving.version, quote(saving.name)));
  }
  TRY(of_files ? commit_files(saving) : saving.version_set->channel()->finish_save(true));
  return saving.version_set->confirm(saving.version, of_files);
}

Status Session::commit_files(Saving& saving) {
  Channel& channel = saving.version_set->channel();
  const std::vector<Bytes> originals = group_->gather(bytes_of(saving.original));
  std::vector<ManifestLink> links;
  for (uint32_t rank = 0; rank < originals.size(); ++rank) {
    const std::string original(text_of(originals[rank]));
    if (!original.empty())
      links.push_back({file_name(rank), link_path(channel->checkpoint_set(), original)});
  }
  const Status linked = channel->link(links);
  const Status ended = channel->end(static_cast<bool>(linked));
  return linked ? ended : linked;
}

Result<std::string> Session::route(const std::string& original) {
  if (restarting_) return restarting_->source.file;
  if (!saving_) return fail(EINVAL, "neither a checkpoint nor a restart has begun");
  Saving& saving = *saving_;
  Result<std::string> path = route_to_write(saving, original);
  if (saving.status) saving.status = status_of(path);
  return path;
}

Result<std::string> Session::route_to_write(Saving& saving, const std::string& original) {
  if (saving.holds != Saving::Holds::kFiles) return both_kinds();
  if (original.empty()) return fail(EINVAL, "the file's name is NULL or empty");
  const std::string resolved = resolve_parent(original);
  if (!saving.original.empty() && saving.original != resolved)
    return fail(EINVAL, "a rank has one file in a version, and this one's is {}",
                quote(saving.original));
  Channel& channel = saving.version_set->channel();
  const std::string buffer = environment_variable("BB_JOB");
  if (is_within(resolved, channel->checkpoint_set().directory().text()) ||
      (!buffer.empty() && is_within(resolved, buffer))) {
    return fail(EINVAL, "{} is in the buffer or among the versions; name another place",
                quote(resolved));
  }
  TRY_LET(path, channel->path(file_name(group_->rank())));
  if (path.size() >= VELOC_MAX_NAME)
    return fail(ENAMETOOLONG, "{} is longer than VELOC_MAX_NAME allows", quote(path));
  saving.original = resolved;
  return path;
}

Result<bool> Session::is_finished(const std::string& name, bool wait) {
  if (saving_) return still_saving();
  for (auto& [each, version_set] : version_sets_) {
    if (!name.empty() && each != name) continue;
    TRY_LET(finished, version_set.is_finished(wait));
    if (!finished) return false;
  }
  return true;
}

Result<std::optional<int64_t>> Session::find_restart(const std::string& name, int bound) {
  TRY_LET(version_set, begin_call(name, bound));
  return version_set->find(bound == 0 ? INT32_MAX : bound);
}

Status Session::begin_restart(const std::string& name, int version) {
  TRY_LET(version_set, begin_call(name, version));
  restarting_.reset();
  TRY_LET(source, version_set->load(version));
  restarting_ = {name, std::move(source)};
  return kDone;
}

Result<std::optional<uint64_t>> Session::saved_size(int id) const {
  if (!restarting_) return not_restarting();
  const Result<SavedMemory>& saved = restarting_->source.memory;
  TRY(saved);
  const auto range = saved->ranges.find(id);
  return range == saved->ranges.end() ? std::nullopt : std::optional(range->second.size);
}

Status Session::recover(const Selection& selection) {
  if (!restarting_) return not_restarting();
  const Result<SavedMemory>& saved = restarting_->source.memory;
  TRY(saved);
  return saved->recover(selection, memory_for(restarting_->name));
}

Status Session::end_restart(const Status& read) {
  if (!restarting_) return not_restarting();
  const Restarting ended = std::move(*restarting_);
  restarting_.reset();
  Status agreed = group_->agree(read);
  if (!agreed) version_sets_.at(ended.name).pass_over(ended.source.version);
  return agreed;
}

Status Session::close(bool drain) {
  Status outcome = saving_ ? end_checkpoint(false) : Status(kDone);
  for (auto& entry : version_sets_) {
    const Status closed = entry.second.close(drain);
    if (outcome) outcome = closed;
  }
  return outcome;
}

}  // namespace cistern::ckpt::compat::veloc

#include "libckpt/compat/scr/catalog.hpp"

#include <algorithm>
#include <sstream>

#include "libckpt/base/warning.hpp"

namespace cistern::ckpt::compat::scr {
namespace {

constexpr std::string_view kCheckpointLabel = "checkpoint ";
constexpr std::string_view kOutputLabel = "output ";

std::string name_in(const std::string& label) { return label.substr(label.find(' ') + 1); }

Result<NativeIndex> look_for_native_index(const std::string& prefix) {
  Result<NativeIndex> index = read_native_index(prefix);
  if (index.code() == ENOENT) return NativeIndex{};
  if (!index) {
    return fail(index.code(),
                "SCR itself has been used here, and {}; move it away to go on without",
                index.error().message);
  }
  warn(fmt::format(
      "{} lists datasets that SCR itself wrote. They have no checksums, and a new dataset replaces "
      "any of their files whose name it uses. Delete it once they are not needed for a restart",
      quote(native_index_path(prefix))));
  return index;
}

}  // namespace

std::string label_of(const std::string& name, bool is_checkpoint) {
  return std::string(is_checkpoint ? kCheckpointLabel : kOutputLabel) + name;
}

Result<Catalog> Catalog::open(Group& group, const Setup& setup) {
  TRY_LET(checkpoints, Channel::open(group, "checkpoints", setup.checkpoints));
  ChannelOptions channel_options{setup.checkpoints.destination};
  channel_options.protection = checkpoints->checkpoint_set().policy.protection;
  TRY_LET(outputs, Channel::open(group, "outputs", channel_options));
  Catalog catalog(group, setup, std::move(checkpoints), std::move(outputs));
  TRY(catalog.load());
  if (setup.purges) TRY(catalog.remove(std::nullopt, true));
  if (!setup.current.empty()) TRY(catalog.set_current(setup.current));
  return catalog;
}

Status Catalog::load() {
  TRY_LET(native,
          group_->run_on_rank_0([&] { return look_for_native_index(setup_->real_prefix); }));
  native_ = std::move(native);
  choice_ = group_->run_on_rank_0([&] {
    Choice choice;
    const auto text = read_file(choice_path(), kKiB);
    std::istringstream(text ? *text : "") >> choice.chosen >> choice.highest;
    return choice;
  });
  highest_id_ = std::max(native_.highest_id, choice_.highest);
  for (Channel* each : {&checkpoints_, &outputs_}) {
    // A program may read its files by their own names, so publish what the last run left now.
    if (const Status flushed = each->flush(); !flushed) warn_on_first_rank(flushed.error().message);
    TRY_LET(versions, each->list());
    if (!versions.empty()) highest_id_ = std::max(highest_id_, versions.front().version);
  }
  return kDone;
}

Result<std::vector<Catalog::Dataset>> Catalog::list_checkpoints() {
  std::vector<Dataset> datasets;
  for (Channel* each : {&checkpoints_, &outputs_}) {
    TRY_LET(versions, each->list());
    for (VersionSummary& saved : versions) {
      if (!saved.label.starts_with(kOutputLabel)) datasets.push_back({std::move(saved), each});
    }
  }
  for (const NativeCheckpoint& native : native_.checkpoints)
    datasets.push_back({{native.id, "", label_of(native.name, true), native.ranks}});
  std::ranges::stable_sort(datasets, std::greater{},
                           [](const Dataset& dataset) { return dataset.saved.version; });
  return datasets;
}

bool Catalog::is_eligible(const Dataset& dataset, bool has_own) const {
  const int64_t id = dataset.saved.version;
  if (passed_over_.contains(id) || (id > choice_.chosen && id <= choice_.highest)) return false;
  if (!setup_->fetches && !dataset.saved.in_buffer) return false;
  // A checkpoint of ours may have replaced the files of one that SCR itself wrote. That one has no
  // checksums, so nothing would show it.
  const bool just_chosen = id == choice_.chosen && highest_id_ == choice_.highest;
  return dataset.channel != nullptr || !has_own || just_chosen;
}

Result<std::optional<RestartChoice>> Catalog::find_restart() {
  TRY_LET(datasets, list_checkpoints());
  const bool has_own =
      std::ranges::any_of(datasets, [](const Dataset& each) { return each.channel != nullptr; });
  bool any_unusable = false;
  for (const Dataset& dataset : datasets) {
    if (!is_eligible(dataset, has_own)) continue;
    const VersionSummary& saved = dataset.saved;
    RestartChoice restart_choice{saved.version, name_in(saved.label)};
    if (saved.ranks != 0 && saved.ranks != group_->size()) {
      warn_on_first_rank(fmt::format("passing over {}: {} ranks wrote it, and there are {} now",
                                     quote(restart_choice.name), saved.ranks, group_->size()));
    } else if (dataset.channel == nullptr) {
      return std::optional(std::move(restart_choice));
    } else {
      TRY_LET(intact, dataset.channel->verify(saved));
      restart_choice.version = std::move(intact);
      if (restart_choice.version) return std::optional(std::move(restart_choice));
    }
    pass_over(saved.version);
    any_unusable = true;
  }
  if (!any_unusable) return std::optional<RestartChoice>();
  return fail(EIO, "no checkpoint in {} is intact and usable", quote(setup_->prefix));
}

Status Catalog::set_current(const std::string& name) {
  TRY_LET(datasets, list_checkpoints());
  const auto found = std::ranges::find(datasets, label_of(name, true),
                                       [](const Dataset& each) { return each.saved.label; });
  if (found == datasets.end())
    return fail(ENOENT, "{} has no checkpoint named {}", quote(setup_->prefix), quote(name));
  const Choice choice{found->saved.version, highest_id_};
  TRY(group_->run_on_rank_0([&] {
    return replace_file(choice_path(),
                        bytes_of(fmt::format("{} {}\n", choice.chosen, choice.highest)));
  }));
  choice_ = choice;
  passed_over_.erase(choice.chosen);
  return kDone;
}

Status Catalog::remove(const std::optional<std::string>& name, bool with_files) {
  const auto should_remove = [&](const std::string& label) {
    return !name || name_in(label) == *name;
  };
  std::vector<Channel*> channels;
  for (Channel* each : {&checkpoints_, &outputs_}) {
    TRY_LET(versions, each->list());
    if (std::ranges::any_of(versions, should_remove, &VersionSummary::label))
      channels.push_back(each);
  }
  // The dataset that replaces a removed one may be in the other channel, so both must drain first.
  if (!channels.empty()) TRY(checkpoints_->wait(Level::kDrained));
  if (!channels.empty()) TRY(outputs_->wait(Level::kDrained));
  for (Channel* each : channels) TRY(each->remove(should_remove, with_files));

  const auto is_named = [&](const NativeCheckpoint& each) { return !name || each.name == *name; };
  if (std::erase_if(native_.checkpoints, is_named) > 0)
    warn_on_first_rank("what SCR itself wrote is passed over in this run, but it is not removed");
  return kDone;
}

std::string Catalog::choice_path() const {
  return join_path(setup_->checkpoints.destination, "current");
}

void Catalog::warn_on_first_rank(const std::string& text) const {
  if (group_->rank() == 0) warn(text);
}

}  // namespace cistern::ckpt::compat::scr

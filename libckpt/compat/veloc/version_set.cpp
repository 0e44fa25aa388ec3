#include "libckpt/compat/veloc/version_set.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "libckpt/base/warning.hpp"
#include "libckpt/format/hdf5_files.hpp"

namespace cistern::ckpt::compat::veloc {
namespace {

Result<std::string> readable(const std::string& path) {
  if (::access(path.c_str(), R_OK) == 0) return path;
  return fail_errno("this rank has no file in the version: {}", quote(path));
}

}  // namespace

std::string file_name(uint32_t rank) { return fmt::format("rank{}", rank); }

Result<VersionSet> VersionSet::open(Group& group, const Setup& setup, const std::string& name,
                                    std::optional<uint32_t> single) {
  const std::string set_name = single ? fmt::format("{}-{}", name, *single) : name;
  Result<Channel> opened = Channel::open(group, set_name + ".cistern", setup.channel_options);
  if (opened.code() == EINVAL && setup.channel_options.destination.empty())
    return opened.error().within("VELOC's setting persistent is missing");
  TRY_LET(channel, std::move(opened));
  const Location directory = channel->checkpoint_set().policy.destination;
  if (directory.in_object_store())
    return fail(EINVAL, "{} is in S3; set persistent to a directory", quote(directory));
  VersionSet version_set(group, setup, std::move(channel), {directory.text(), name},
                         single.value_or(group.rank()));
  version_set.native_versions_ =
      group.run_on_rank_0([&] { return version_set.native_.versions(version_set.id_); });
  return version_set;
}

void VersionSet::prepare() {
  found_.reset();
  channel_.await_previous_save();
  bool due = setup_->channel_options.drain_every == 1;
  if (setup_->persistent_seconds != 0) {
    const Instant now = std::chrono::steady_clock::now();
    due = group_->run_on_rank_0(
        [&] { return now - last_due_ >= std::chrono::seconds(setup_->persistent_seconds); });
    if (due) last_due_ = now;
  }
  goal_ = due ? Level::kDrained : Level::kProtected;
  channel_->tag(native_.name, due);
}

Status VersionSet::capture(int64_t version, const Memory& memory, size_t slots) {
  slots_.fill(channel_->regions(), memory, slots);
  return channel_->capture(version);
}

Status VersionSet::confirm(int64_t version, bool of_files) {
  passed_over_.erase(version);
  // Without a buffer the files have been written to backing storage already, and little is left.
  const bool waits = setup_->synchronous || (of_files && !channel_->is_buffered());
  return channel_.confirm(waits ? goal_ : Level::kCaptured);
}

Result<std::optional<int64_t>> VersionSet::find(int64_t bound) {
  TRY_LET(own, channel_.list());
  // A version of ours may have replaced the files that VELOC itself wrote. Those have no checksums,
  // so nothing would show it.
  const bool names_taken = std::ranges::any_of(
      own, [](const VersionSummary& saved) { return saved.kind != kArraysKind; });
  std::erase_if(own, [&](const VersionSummary& saved) { return saved.version > bound; });
  const bool native = own.empty() && !names_taken;
  for (const int64_t version : native_versions_) {
    if (native && version <= bound) own.push_back({version});
  }
  bool any_damaged = false;
  for (const VersionSummary& saved : own) {
    if (passed_over_.contains(saved.version)) continue;
    Result<Source> source = native ? load_native(saved.version) : load_own(saved);
    if (source) found_ = std::move(*source);
    // After any other failure the program must not start afresh, so its restart is left to fail.
    if (source.code() != EIO) return std::optional(saved.version);
    if (native && group_->rank() == 0) warn("passing over a version: " + source.error().message);
    any_damaged = true;
  }
  if (!any_damaged) return std::optional<int64_t>();
  return fail(EIO, "no version of {} in {} is intact", quote(native_.name),
              quote(native_.directory));
}

Result<Source> VersionSet::load(int64_t version) {
  std::optional<Source> found = std::exchange(found_, std::nullopt);
  if (found && found->version == version) return std::move(*found);
  TRY_LET(own, channel_.list());
  const auto saved = std::ranges::find(own, version, &VersionSummary::version);
  if (saved != own.end()) return load_own(*saved);
  if (std::ranges::count(native_versions_, version) > 0) return load_native(version);
  return fail(ENOENT, "{} has no version {} of {}", quote(native_.directory), version,
              quote(native_.name));
}

Result<Source> VersionSet::load_own(const VersionSummary& saved) {
  if (saved.ranks != 0 && saved.ranks != group_->size()) {
    return fail(EINVAL, "version {} was saved by {} ranks, and there are {} now", saved.version,
                saved.ranks, group_->size());
  }
  TRY_LET(intact, channel_.verify(saved));
  if (!intact) return fail(EIO, "version {} of {} is damaged", saved.version, quote(native_.name));
  Source source{saved.version};
  if (saved.kind == kFilesKind) {
    source.file = readable(join_path(intact->directory, file_name(group_->rank())));
    return source;
  }
  const auto part = find_file(intact->manifest, part_name(group_->rank()));
  channel_->note_loaded(*intact, part ? (*part)->size : 0);
  source.memory = SavedMemory::open(*channel_, std::move(*intact), group_->rank());
  TRY(group_->agree(status_of(source.memory)));
  return source;
}

Result<Source> VersionSet::load_native(int64_t version) {
  const std::string path = native_.path(id_, version);
  Source source{version};
  std::error_code unknown;
  Status whole = kDone;
  if (std::filesystem::is_symlink(path, unknown)) {
    whole = status_of(source.file = readable(path));
  } else {
    source.memory = open_native_memory(path);
    whole = status_of(source.memory);
  }
  if (whole.code() == ENOENT) whole = Error{EIO, whole.error().message};  // Its flush never ended.
  TRY(group_->agree(whole));
  return source;
}

Status VersionSet::close(bool drain) {
  const bool persists = setup_->channel_options.drain_every == 1 || setup_->persistent_seconds != 0;
  const Status flushed = drain && persists ? channel_.flush() : Status(kDone);
  const Status closed = channel_->close();
  return flushed ? closed : flushed;
}

}  // namespace cistern::ckpt::compat::veloc

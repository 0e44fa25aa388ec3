#include "stage/checkpoint/publication.hpp"

#include <algorithm>
#include <filesystem>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/encoding/wire.hpp"
#include "stage/temp_names.hpp"

namespace cistern::stage {
namespace {

constexpr std::string_view kRecordName = "cistern.published";
constexpr uint64_t kCopyStepBytes = 4 * kMiB;

struct PublicName {
  Location file;
  Location path;
  /// The directories below this one were made for the version, and are removed once empty.
  Location root;
};

/// Says what was put under one name. The record has an entry for each name, in order.
struct RecordEntry {
  enum class How : uint8_t { kNever, kLinked, kCopied };
  How how = How::kNever;
  uint64_t size = 0;
  int64_t mtime_ns = 0;
};

std::vector<PublicName> public_names(const Version& version) {
  const std::vector<ManifestFile>& files = version.manifest->files;
  const std::filesystem::path base = parent_of(version.directory).text();
  std::vector<PublicName> names;
  for (const ManifestLink& link : version.manifest->links) {
    std::string normal = (base / link.path).lexically_normal();
    if (normal.ends_with('/')) normal.pop_back();
    const Location root = Location::file_system(normal);
    for (auto file = std::ranges::lower_bound(files, link.name, {}, &ManifestFile::name);
         file != files.end() && file->name.starts_with(link.name); ++file) {
      if (!is_within(file->name, link.name)) continue;
      names.push_back({join_path(version.directory, file->name),
                       root.with_suffix(file->name.substr(link.name.size())), root});
    }
  }
  return names;
}

Location temp_file_for(const PublicName& name) {
  return join_path(parent_of(name.path),
                   fmt::format("{}{:016x}", kTemporaryPrefix, fingerprint(name.path)));
}

Error not_published(const Version& version, const Error& cause) {
  return cause.within(
      fmt::format("a file of {} is not under its own name yet", quote(version.directory)));
}

Async<> copy_whole_file(FileSystem& tree, const Location& from, const Info& info,
                        const Location& to) {
  CO_TRY_LET(source, co_await tree.open(from, OpenMode::kRead));
  CO_TRY_LET(target, co_await tree.create_like(to, info));
  Bytes buffer(std::min(info.size, kCopyStepBytes));
  for (uint64_t at = 0; at < info.size; at += buffer.size()) {
    CO_TRY_LET(length, co_await source->read(at, buffer));
    if (length != std::min<uint64_t>(buffer.size(), info.size - at)) co_return changed(from);
    CO_TRY(co_await target->write(at, ByteView(buffer).first(length)));
  }
  CO_TRY(co_await sync_and_close(*target));
  co_return co_await tree.set_attributes(to, info);
}

/// Replaces an existing name through a temporary file, whose name is the same on every attempt.
Async<RecordEntry> replace_name(FileSystem& tree, const PublicName& name, const Info& info) {
  const Location temp_file = temp_file_for(name);
  std::ignore = co_await tree.remove(temp_file);
  Status made = co_await tree.link(name.file, temp_file);
  const bool copied = made.code() == EXDEV || made.code() == ENOTSUP;
  if (copied) made = co_await copy_whole_file(tree, name.file, info, temp_file);
  if (made) made = co_await tree.rename(temp_file, name.path);
  // A rename between two names of one file leaves both.
  std::ignore = co_await tree.remove(temp_file);
  CO_TRY(made);
  CO_TRY_LET(now, co_await tree.stat(name.path, Links::kKeep));
  co_return RecordEntry{copied ? RecordEntry::How::kCopied : RecordEntry::How::kLinked, now.size,
                        now.mtime_ns};
}

Async<RecordEntry> make_name(FileSystem& tree, const PublicName& name) {
  CO_TRY_LET(info, co_await tree.stat(name.file, Links::kKeep));
  const Status linked = co_await tree.link(name.file, name.path);
  if (linked) co_return RecordEntry{RecordEntry::How::kLinked, info.size, info.mtime_ns};
  co_return co_await replace_name(tree, name, info);
}

Async<> write_record(FileSystem& tree, const Location& record,
                     const std::vector<RecordEntry>& entries) {
  const Location temp_file = record.with_suffix(".new");
  const Bytes contents = wire::encode(entries);
  CO_TRY(co_await remove_all(tree, temp_file));
  CO_TRY(co_await write_new(tree, temp_file, contents));
  co_return co_await tree.rename(temp_file, record);
}

/// One name that cannot be made does not hold up the others.
Async<> make_names(FileSystem& tree, const std::vector<PublicName>& names,
                   const std::set<Location>& taken, const Location& record) {
  std::vector<RecordEntry> entries(names.size());
  std::set<Location> parents;
  Status outcome = kDone;
  for (size_t i = 0; i < names.size(); ++i) {
    if (taken.contains(names[i].path)) continue;
    const auto [parent, first] = parents.insert(parent_of(names[i].path));
    if (first) std::ignore = co_await make_directories(tree, *parent);  // The link reports errors.
    const auto made = co_await make_name(tree, names[i]);
    if (made) entries[i] = *made;
    if (!made && outcome) outcome = made.error();
  }
  CO_TRY(outcome);
  for (const Location& parent : parents) CO_TRY(co_await tree.sync_directory(parent));
  co_return co_await write_record(tree, record, entries);
}

Task<bool> is_as_published(FileSystem& tree, const PublicName& name, const RecordEntry& entry) {
  if (entry.how == RecordEntry::How::kNever) co_return false;
  const auto found = co_await tree.stat(name.path, Links::kKeep);
  if (!found || found->size != entry.size || found->mtime_ns != entry.mtime_ns) co_return false;
  if (entry.how == RecordEntry::How::kCopied) co_return true;
  const auto own = co_await tree.stat(name.file, Links::kKeep);
  co_return own && own->identity == found->identity;
}

}  // namespace

Async<bool> Publisher::publish(const Version& version) {
  if (version.directory.in_object_store() && !version.manifest->links.empty())
    co_return not_published(version, fail(ENOTSUP, "S3 has no links"));
  const std::vector<PublicName> names = public_names(version);
  if (names.empty()) co_return true;
  const Location record = join_path(version.directory, kRecordName);
  Status published = status_of(co_await tree_.stat(record, Links::kKeep));
  if (published.code() == ENOENT) published = co_await make_names(tree_, names, taken_, record);

  bool named = false;
  for (const PublicName& name : names) {
    if (!taken_.insert(name.path).second || named) continue;
    const auto found = co_await tree_.stat(name.path, Links::kKeep);
    named = found.code() != ENOENT;
  }
  if (published) co_return named;
  co_return not_published(version, published.error());
}

Async<> unpublish(FileSystem& tree, const Version& version) {
  const std::vector<PublicName> names = public_names(version);
  if (names.empty()) co_return kDone;
  const Location record = join_path(version.directory, kRecordName);
  const auto text = co_await read_text(tree, record);
  if (!text) co_return text.code() == ENOENT ? Status(kDone) : text.error();
  const auto entries = wire::decode<std::vector<RecordEntry>>(bytes_of(*text));
  if (!entries || entries->size() != names.size()) co_return kDone;  // None is known to be ours.

  std::set<Location, std::greater<>> emptied;  // Each comes before its parent.
  for (size_t i = 0; i < names.size(); ++i) {
    const bool ours = co_await is_as_published(tree, names[i], (*entries)[i]);
    if (!ours) continue;
    CO_TRY(co_await tree.remove(names[i].path));
    for (auto up = parent_of(names[i].path); up.text().size() > names[i].root.text().size();
         up = parent_of(up))
      emptied.insert(up);
  }
  for (const Location& directory : emptied) {
    const auto found = co_await tree.stat(directory, Links::kKeep);
    if (found && found->kind == Kind::kDirectory) std::ignore = co_await tree.remove(directory);
  }
  co_return kDone;
}

}  // namespace cistern::stage

#include "stage/checkpoint/pending_version.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/encoding/wire.hpp"
#include "common/system/io_buffer.hpp"
#include "common/system/shared_memory.hpp"

namespace cistern::stage {
namespace {

/// How much is mapped and written at a time. The buffer gives each such write a segment of its own.
constexpr uint64_t kWindowBytes = 32 * kMiB;

/// Writes a range of an arena to a file, and adds the checksums of its chunks to `checksums`.
Async<> write_window(ThreadPool& pool, int arena, Range range, File& file, uint64_t offset,
                     std::vector<uint32_t>& checksums) {
  CO_TRY_LET(window, co_await pool.run(
                         [&] { return MemoryMap::to_read(arena, range.begin, range.size()); }));
  const ByteView bytes = window.bytes();
  CO_TRY(co_await file.write(offset, bytes));
  for (size_t at = 0; at < bytes.size(); at += kChunkBytes) {
    const ByteView chunk = bytes.subspan(at, std::min(kChunkBytes, bytes.size() - at));
    const Range place{offset + at, offset + at + chunk.size()};
    std::optional<uint32_t> checksum = co_await file.find_checksum(place);
    if (!checksum) checksum = co_await pool.run([&] { return crc32c(chunk); });
    checksums.push_back(checksum.value_or(0));
  }
  co_return co_await pool.run([&] {  // Unmapping takes long too.
    const MemoryMap unmapped = std::move(window);
    return kDone;
  });
}

Error cleared_away() {
  return fail(EIO, "its files were cleared away, as when the checkpoint is opened again elsewhere");
}

}  // namespace

Async<> check_presence(ReadableTree& tree, const Location& directory,
                       std::span<const ManifestFile> files) {
  std::map<Location, std::set<std::string>> wanted;
  for (const ManifestFile& file : files) {
    wanted[parent_of(join_path(directory, file.name))].insert(name_of(file.name));
  }
  for (auto& [parent, missing] : wanted) {
    const auto names = co_await tree.list(parent);
    if (!names) co_return names.code() == ENOENT ? cleared_away() : names.error();
    for (const std::string& name : *names) missing.erase(name);
    if (!missing.empty()) co_return cleared_away();
  }
  co_return kDone;
}

Async<std::vector<uint32_t>> digest(ThreadPool& pool, ReadableTree& tree, const Digest& range) {
  CO_TRY_LET(file, co_await tree.open_to_read(range.path));
  std::vector<uint32_t> checksums;
  for (uint64_t done = 0; done < range.length; done += kChunkBytes) {
    const Range place{range.offset + done,
                      range.offset + std::min(range.length, done + kChunkBytes)};
    const std::optional<uint32_t> known = co_await file->find_checksum(place);
    if (known) {
      checksums.push_back(*known);
      continue;
    }
    const IoBytes chunk(place.size());
    CO_TRY_LET(length, co_await file->read(range.offset + done, chunk));
    if (length != chunk.size()) co_return fail(EIO, "{} shrank after its save", quote(range.path));
    const uint32_t checksum = co_await pool.run([&] { return crc32c(chunk); });
    checksums.push_back(checksum);
  }
  co_return checksums;
}

Async<> PendingVersion::store(std::span<const ArenaRange> ranges, int arena) {
  CO_TRY(co_await make_directories(tree_, directory_));
  for (const ArenaRange& range : ranges) CO_TRY(co_await store_range(range, arena));
  co_return kDone;
}

Async<> PendingVersion::store_range(const ArenaRange& range, int arena) {
  CO_TRY(check_name(range.name.substr(range.name.starts_with('.') ? 1 : 0)));  // It may be hidden.
  const Location path = join_path(directory_, range.name);
  auto file = std::ranges::find(stored_, range.name, &ManifestFile::name);
  if (file == stored_.end()) {
    file = stored_.insert(file, {.name = range.name});
  } else if (range.file_offset == 0) {
    CO_TRY(co_await remove_all(tree_, path));  // What an attempt before this one wrote.
  }
  if (range.file_offset > file->size || range.file_offset % kChunkBytes != 0) {
    co_return fail(EIO, "the start of {} was lost when the buffer's worker was restarted",
                   quote(range.name));
  }
  const Info like = made_under(umask_, Kind::kFile);
  auto opening =
      range.file_offset == 0 ? tree_.create_like(path, like) : tree_.open(path, OpenMode::kUpdate);
  CO_TRY_LET(target, co_await opening);
  file->checksums.resize(range.file_offset / kChunkBytes);
  for (uint64_t at = 0; at < range.size; at += kWindowBytes) {
    const Range window{range.arena_offset + at,
                       range.arena_offset + std::min(range.size, at + kWindowBytes)};
    CO_TRY(co_await write_window(pool_, arena, window, *target, range.file_offset + at,
                                 file->checksums));
  }
  file->size = range.file_offset + range.size;
  co_return co_await target->close();
}

Async<> PendingVersion::adopt_files(const Digester& digester, size_t concurrency) {
  const std::string top;
  CO_TRY(co_await find_files(top));
  Semaphore room(clock_, concurrency);
  Gate digests(clock_);
  for (ManifestFile& file : adopted_) {
    file.checksums.resize(divide_up(file.size, kChunkBytes));
    for (uint64_t at = 0; at < file.size && digested_; at += kWindowBytes) {
      Semaphore::Permit permit = co_await room.acquire();
      digests.spawn(digest_range(digester, file, at, std::move(permit)));
    }
  }
  co_await digests.join();
  co_return digested_;
}

Async<> PendingVersion::find_files(const std::string& prefix) {
  const Location here = join_path(directory_, prefix);
  CO_TRY_LET(names, co_await tree_.list(here));
  for (const std::string& leaf : names) {
    const std::string name = prefix + leaf;
    const Location path = join_path(directory_, name);
    if (name == kPendingManifestName) continue;
    CO_TRY(check_file_name(name));
    CO_TRY_LET(info, co_await tree_.stat(path, Links::kKeep));
    if (info.kind == Kind::kDirectory) {
      const std::string inside = name + "/";
      CO_TRY(co_await find_files(inside));
    } else if (info.kind == Kind::kFile) {
      info.origin = kChecksummed;
      CO_TRY(co_await tree_.set_attributes(path, info));
      CO_TRY(co_await make_durable(path));
      adopted_.push_back({name, info.size, {}});
    } else {
      co_return fail(EINVAL, "{} is neither a file nor a directory", quote(name));
    }
  }
  co_return co_await make_durable(here);
}

Task<> PendingVersion::digest_range(const Digester& digester, ManifestFile& file, uint64_t offset,
                                    [[maybe_unused]] Semaphore::Permit permit) {
  const Digest range{join_path(directory_, file.name), offset,
                     std::min(file.size - offset, kWindowBytes)};
  const auto checksums = co_await digester(range);
  if (checksums) {
    std::ranges::copy(*checksums, &file.checksums[offset / kChunkBytes]);
  } else {
    digested_ = checksums.error();
  }
}

Async<std::vector<ManifestFile>> PendingVersion::finish() {
  std::erase_if(stored_,
                [](const ManifestFile& file) { return file.name == kPendingManifestName; });
  Info info = made_under(umask_, Kind::kFile, clock_.wall_ns());
  info.origin = kChecksummed;
  for (const ManifestFile& file : stored_) {
    const Location path = join_path(directory_, file.name);
    CO_TRY(co_await tree_.set_attributes(path, info));
    CO_TRY(co_await make_durable(path));
  }
  CO_TRY(co_await tree_.sync_directory(directory_));
  std::ranges::move(adopted_, std::back_inserter(stored_));
  co_return std::move(stored_);
}

/// Syncs a file on backing storage. In the buffer, one sync of the directory covers all that this
/// worker wrote.
Async<> PendingVersion::make_durable(const Location& path) {
  if (path.in_buffer()) co_return kDone;
  CO_TRY_LET(file, co_await tree_.open(path, OpenMode::kRead));
  co_return co_await sync_and_close(*file);
}

Async<Manifest> write_manifest(Clock& clock, FileSystem& tree, const Location& directory,
                               const PartId& save, std::vector<ManifestFile> files) {
  const Location pending_path = join_path(directory, kPendingManifestName);
  const auto pending = co_await read_text(tree, pending_path);
  if (!pending) co_return pending.code() == ENOENT ? cleared_away() : pending.error();
  if (directory.in_buffer()) CO_TRY(co_await check_presence(tree, directory, files));
  CO_TRY_LET(manifest, wire::decode<Manifest>(bytes_of(*pending)));
  manifest.version = save.version;
  manifest.sequence = save.sequence;
  manifest.label = save.label;
  manifest.files = std::move(files);
  std::ranges::sort(manifest.files, {}, &ManifestFile::name);

  const Location path = join_path(directory, kManifestName);
  const std::string text = format_manifest(manifest);
  CO_TRY(co_await tree.remove(pending_path));
  Info info = made_under(save.checkpoint_set.umask, Kind::kFile, clock.wall_ns());
  CO_TRY(co_await write_like(tree, path, bytes_of(text), info));
  info = made_under(save.checkpoint_set.umask, Kind::kDirectory, info.mtime_ns);
  CO_TRY(co_await tree.set_attributes(directory, info));
  co_return std::move(manifest);
}

}  // namespace cistern::stage

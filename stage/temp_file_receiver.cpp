#include "stage/temp_file_receiver.hpp"

#include <algorithm>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/encoding/wire.hpp"
#include "common/system/io_buffer.hpp"
#include "stage/name_lock.hpp"
#include "stage/placement.hpp"

namespace cistern::stage {
namespace {

constexpr uint64_t kCopyBytes = sizeof(IoBuffer);
/// This many files are written before the first is synced, so storage can commit them together.
constexpr size_t kTempFilesPerSync = 128;
/// A part record is a fingerprint of the source, and then a checksum of the part's last bytes.
constexpr size_t kPartRecordBytes = 16 + 8;
constexpr uint64_t kSampleBytes = 512;

/// A temporary file's name is ".cistern-TAG.DESTINATION.UNIQUE". Returns all of it but UNIQUE.
std::string prefix_for(const Copy& copy, const CopyOptions& options) {
  return fmt::format("{}{:016x}.", temporary_prefix(options), fingerprint(copy.destination));
}

Location new_temp_file_name(const Copy& copy, const CopyOptions& options) {
  return join_path(parent_of(copy.destination), prefix_for(copy, options) + unique_suffix());
}

/// This receiver names a TempFile by the text of its location.
Location location_of(const TempFile& temp_file) { return Location::parse(temp_file.name); }
Location location_of(const FilePart& part) { return Location::parse(part.temp_file); }

/// Syncs only a file on backing storage. What is staged in can be staged in again, but what is
/// drained may soon be the only copy.
Async<> close_temp_file(const Copy& copy, File& file) {
  return copy.destination.in_buffer() ? file.close() : sync_and_close(file);
}

/// Returns the start of a part record, which ties it to this range of this version of the source.
std::string source_fingerprint(const Copy& copy, Range range) {
  const Info& info = copy.info;
  const Bytes facts = wire::encode(copy.source, info.size, info.mtime_ns, info.version, range);
  return fmt::format("{:016x}", fingerprint(text_of(facts)));
}

/// Returns the end of a part record: the checksum of the last bytes of `range` in `file`.
Async<std::string> sample_of(File& file, Range range) {
  Bytes sample(std::min(range.end - range.begin, kSampleBytes));
  CO_TRY_LET(length, co_await file.read(range.end - sample.size(), sample));
  co_return fmt::format("{:08x}", crc32c(ByteView(sample).first(length)));
}

/// The part records are stored in the temporary file, after its data, so they last exactly as long
/// as it does. They share no page with the data, which other nodes are writing.
uint64_t offset_of_part_record(const Copy& copy, uint32_t index) {
  return (divide_up(copy.info.size, kMiB) * kMiB) + (index * kPartRecordBytes);
}

bool carries_part_records(const Copy& copy, const TempFile& temp_file) {
  return temp_file.part_records.size() > 1 && !copy.destination.in_buffer();
}

Async<> copy_range(const Copy& copy, Range range, File& from, File& to) {
  for (uint64_t at = range.begin; at < range.end;) {
    const IoBytes bytes(std::min(range.end - at, kCopyBytes));
    CO_TRY_LET(length, co_await from.read(at, bytes));
    if (length != bytes.size()) co_return changed(copy.source);
    const SharedBytes shared = bytes.shared();
    CO_TRY(co_await to.write_shared(at, shared));
    at += length;
  }
  co_return kDone;
}

}  // namespace

Task<> TempFileReceiver::store(std::span<Payload> payloads, const CopyOptions& options) {
  struct Written {
    Payload& payload;
    Location temp_file;
    std::unique_ptr<File> file{};
  };
  if (payloads.empty()) co_return;
  const Location directory = parent_of(payloads.front().copy.destination);
  co_await tree_.revalidate(directory);
  while (!payloads.empty()) {
    const std::span group = payloads.first(std::min(payloads.size(), kTempFilesPerSync));
    payloads = payloads.subspan(group.size());
    std::vector<Written> temp_files;
    for (Payload& payload : group) {
      if (!payload.outcome) continue;
      temp_files.push_back({payload, new_temp_file_name(payload.copy, options)});
      auto file = co_await write_temp_file(payload, temp_files.back().temp_file);
      payload.outcome = status_of(file);
      if (file) temp_files.back().file = std::move(*file);
    }
    for (const auto& [payload, temp_file, file] : temp_files) {
      if (file) payload.outcome = co_await close_temp_file(payload.copy, *file);
    }
    for (const auto& [payload, temp_file, file] : temp_files) {
      if (payload.outcome) payload.outcome = co_await finish(payload.copy, temp_file, options);
      if (!payload.outcome) std::ignore = co_await tree_.remove(temp_file);
    }
  }
}

Async<std::unique_ptr<File>> TempFileReceiver::write_temp_file(const Payload& payload,
                                                               const Location& temp_file) {
  CO_TRY_LET(file, co_await tree_.create_like(temp_file, payload.copy.info));
  CO_TRY(co_await file->write(0, payload.contents));
  co_return std::move(file);
}

Async<> TempFileReceiver::set_attributes(const Copy& copy, const Location& temp_file) {
  Info info = copy.info;
  info.origin = fingerprint(copy.source);
  co_return co_await tree_.set_attributes(temp_file, info);
}

Async<> TempFileReceiver::finish(const Copy& copy, const Location& temp_file,
                                 const CopyOptions& options) {
  CO_TRY(co_await set_attributes(copy, temp_file));
  co_return co_await rename_into_place(tree_, temp_file, copy, options);
}

Async<> TempFileReceiver::store_symlink(const Copy& copy, const std::string& target,
                                        const CopyOptions& options) {
  const Location temp_file = new_temp_file_name(copy, options);
  CO_TRY(co_await tree_.make_symlink(target, temp_file));
  const Status stored = co_await finish(copy, temp_file, options);
  if (!stored) std::ignore = co_await tree_.remove(temp_file);
  co_return stored;
}

Async<> TempFileReceiver::store_link(const Copy& copy, const Location& existing,
                                     const CopyOptions& options) {
  const Location temp_file = new_temp_file_name(copy, options);
  CO_TRY(co_await tree_.link(existing, temp_file));
  const Status stored = co_await rename_into_place(tree_, temp_file, copy, options);
  // A rename between two names of one file leaves both.
  std::ignore = co_await tree_.remove(temp_file);
  co_return stored;
}

Async<TempFile> TempFileReceiver::begin(const Copy& copy, const CopyOptions& options) {
  const Location path = new_temp_file_name(copy, options);
  TempFile temp_file{path.text(), options.part_bytes,
                     std::vector<std::string>(divide_up(copy.info.size, options.part_bytes)), true};
  const Location directory = parent_of(copy.destination);
  co_await tree_.revalidate(directory);
  if (options.is_retry && temp_file.part_records.size() > 1) {
    const bool resumed = co_await resume(copy, temp_file, options);
    if (resumed) co_return temp_file;
  }
  CO_TRY_LET(file, co_await tree_.create_like(path, copy.info));
  Status made = kDone;
  if (copy.info.sparse) made = co_await file->resize(copy.info.size);
  if (made && copy.info.sparse) made = co_await close_temp_file(copy, *file);
  if (made && !copy.info.sparse) made = co_await file->close();
  if (made) co_return temp_file;
  co_await abandon(copy, temp_file);
  co_return made.error();
}

Task<std::vector<Location>> TempFileReceiver::find_temp_files(const Location& directory,
                                                              const std::string& prefix) {
  std::vector<Location> temp_files;
  const auto names = co_await tree_.list(directory);
  if (!names) co_return temp_files;  // A drop box can be written, but not listed.
  for (const std::string& name : *names) {
    if (name.starts_with(prefix)) temp_files.push_back(join_path(directory, name));
  }
  co_return temp_files;
}

/// Takes over an earlier temporary file of this copy that has finished parts, and returns true if
/// there is one. Removes the others, since the copy may need their space.
Task<bool> TempFileReceiver::resume(const Copy& copy, TempFile& temp_file,
                                    const CopyOptions& options) {
  const Location directory = parent_of(copy.destination);
  const std::string prefix = prefix_for(copy, options);
  const std::vector<Location> temp_files = co_await find_temp_files(directory, prefix);
  bool resumed = false;
  for (const Location& earlier : temp_files) {
    Status taken = fail(ENOENT);
    if (!resumed && options.resumable && carries_part_records(copy, temp_file))
      taken = co_await read_part_records(copy, earlier, temp_file);
    if (!taken) std::ignore = co_await tree_.remove(earlier);
    resumed = resumed || taken;
  }
  co_return resumed;
}

/// Reads the part records in `earlier` into `temp_file`, and renames `earlier` to that file's name.
/// ENOENT if none of the records is good.
Async<> TempFileReceiver::read_part_records(const Copy& copy, const Location& earlier,
                                            TempFile& temp_file) {
  CO_TRY(co_await tree_.stat(earlier, Links::kKeep));  // Another node may have made it longer.
  CO_TRY_LET(file, co_await tree_.open(earlier, OpenMode::kRead));
  std::string kept(temp_file.part_records.size() * kPartRecordBytes, '\0');
  CO_TRY(
      co_await file->read(offset_of_part_record(copy, 0), std::as_writable_bytes(std::span(kept))));
  std::vector<std::string> part_records(temp_file.part_records.size());
  for (uint32_t index = 0; index < part_records.size(); ++index) {
    const std::string part_record = kept.substr(index * kPartRecordBytes, kPartRecordBytes);
    if (part_record.starts_with(
            source_fingerprint(copy, temp_file.part(index, copy.info.size).range)))
      part_records[index] = part_record;
  }
  if (std::ranges::all_of(part_records, &std::string::empty)) co_return fail(ENOENT);
  const Location path = location_of(temp_file);
  CO_TRY(co_await tree_.rename(earlier, path));
  temp_file.part_records = std::move(part_records);
  co_return kDone;
}

Async<std::string> TempFileReceiver::fill(const Copy& copy, const FilePart& part, File& source) {
  const Location path = location_of(part);
  CO_TRY_LET(file, co_await tree_.open(path, OpenMode::kUpdate));
  for (Range rest = part.range; rest.begin < rest.end;) {
    Result<Range> data = rest;
    if (copy.info.sparse) data = co_await source.find_data(rest);
    CO_TRY(data);
    CO_TRY(co_await copy_range(copy, *data, source, *file));
    rest.begin = data->end;
  }
  CO_TRY(co_await close_temp_file(copy, *file));
  const std::string part_record = source_fingerprint(copy, part.range);
  if (copy.destination.in_buffer()) co_return part_record;
  CO_TRY_LET(sample, co_await sample_of(source, part.range));
  co_return part_record + sample;
}

/// Errors are ignored, since a lost record only has its part copied again.
Task<> TempFileReceiver::record_part(const Copy& copy, const TempFile& temp_file, uint32_t index) {
  if (!carries_part_records(copy, temp_file)) co_return;
  const Location path = location_of(temp_file);
  const auto file = co_await tree_.open(path, OpenMode::kUpdate);
  if (!file) co_return;
  std::ignore = co_await (*file)->write(offset_of_part_record(copy, index),
                                        bytes_of(temp_file.part_records[index]));
  std::ignore = co_await (*file)->close();
}

Async<> TempFileReceiver::publish(const Copy& copy, const TempFile& temp_file,
                                  const CopyOptions& options) {
  const Location path = location_of(temp_file);
  if (options.resumable && carries_part_records(copy, temp_file)) {
    CO_TRY_LET(file, co_await tree_.open(path, OpenMode::kUpdate));
    CO_TRY(co_await file->resize(copy.info.size));
    CO_TRY(co_await sync_and_close(*file));
  }
  if (carries_part_records(copy, temp_file)) CO_TRY(co_await check_parts(copy, temp_file));
  co_return co_await finish(copy, path, options);
}

/// Checks that this node sees the right size, and the right bytes at the end of each part, since
/// other nodes wrote the parts.
Async<> TempFileReceiver::check_parts(const Copy& copy, const TempFile& temp_file) {
  const Error incomplete =
      fail(EIO, "the storage has not kept all that was written for {}", quote(copy.destination));
  const Location path = location_of(temp_file);
  CO_TRY_LET(found, co_await tree_.stat(path, Links::kKeep));
  if (found.size != copy.info.size) co_return incomplete;
  CO_TRY_LET(file, co_await tree_.open(path, OpenMode::kRead));
  for (uint32_t index = 0; index < temp_file.part_records.size(); ++index) {
    if (temp_file.part_records[index].empty()) continue;  // It is all hole.
    const Range range = temp_file.part(index, copy.info.size).range;
    CO_TRY_LET(sample, co_await sample_of(*file, range));
    if (!temp_file.part_records[index].ends_with(sample)) co_return incomplete;
  }
  co_return co_await file->close();
}

Task<> TempFileReceiver::abandon(const Copy& /*copy*/, const TempFile& temp_file) {
  const Location path = location_of(temp_file);
  std::ignore = co_await tree_.remove(path);
}

Task<> TempFileReceiver::sweep(const Location& directory, const CopyOptions& options) {
  if (!options.is_retry) co_return;
  const std::string prefix = temporary_prefix(options);
  const std::string any(kTemporaryPrefix);
  const std::vector<Location> found = co_await find_temp_files(directory, any);
  for (const Location& path : found) {
    if (name_of(path).starts_with(prefix)) std::ignore = co_await tree_.remove(path);
    co_await NameLock::sweep(tree_, path, prefix);
  }
}

}  // namespace cistern::stage

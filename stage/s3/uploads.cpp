#include "stage/s3/uploads.hpp"

#include "common/base/checksum.hpp"
#include "common/encoding/wire.hpp"
#include "stage/s3/digest.hpp"
#include "stage/s3/existing.hpp"
#include "stage/s3/objects.hpp"

namespace cistern::stage::s3 {
namespace {

constexpr std::string_view kRecordPrefix = ".cistern-upload-";
constexpr const char* kIdentityHeader = "x-amz-meta-cistern-upload";
/// The TempFile::name of a file that is sent in one request. That of a multipart upload is its
/// record's name, a slash and the upload's id.
constexpr std::string_view kWhole = "whole";
constexpr std::string_view kWholeUnlessNewer = "whole-unless-newer";

bool is_whole(const std::string& temp_file) {
  return temp_file == kWhole || temp_file == kWholeUnlessNewer;
}

Async<> put_file(Client& client, Request request, const Fields& conditions) {
  request.headers.insert(conditions.begin(), conditions.end());
  co_return status_of(co_await client.call(request));
}

struct Record {
  std::string identity;
  std::string name;
  std::string id;
};

/// Returns a hash that identifies this transfer's copy of this version of the source.
std::string identity_of(const Copy& copy, const CopyOptions& options) {
  const Info& info = copy.info;
  return hash_of(Hash::kSha256,
                 wire::encode(options.tag, options.part_bytes, copy.source, info.identity,
                              info.size, info.mtime_ns, info.version, info.permissions));
}

std::string record_name(const Copy& copy, const CopyOptions& options) {
  return fmt::format("{}{}-{:016x}", kRecordPrefix, options.tag, fingerprint(copy.destination));
}

/// Returns the path of `name` in the directory of `path`. A TempFile::name gives its record's path.
Location beside(const Location& path, std::string_view name) {
  return join_path(parent_of(path), name.substr(0, name.find('/')));
}

Upload upload_of(const Copy& copy, const std::string& temp_file) {
  return {copy.destination, temp_file.substr(temp_file.find('/') + 1)};
}

/// ENOENT if there is no record, or it cannot be decoded.
Async<Record> read_record(Client& client, const Location& path) {
  CO_TRY_LET(reply, co_await get_object(client, path));
  auto record = wire::decode<Record>(bytes_of(reply.body));
  if (!record || record->id.empty()) co_return fail(ENOENT);
  co_return std::move(record);
}

}  // namespace

Task<> Uploads::store(std::span<Payload> payloads, const CopyOptions& options) {
  std::vector<Task<>> tasks;
  for (Payload& payload : payloads) {
    if (payload.outcome) tasks.push_back(store_one(payload, options));
  }
  co_await client_.run_concurrently(std::move(tasks));
}

Task<> Uploads::store_one(Payload& payload, const CopyOptions& options) {
  if (options.existing == IfExisting::kReplace) {
    payload.outcome = co_await replace(payload, options);
    co_return;
  }
  const std::string etag =
      co_await client_.pool().run([&] { return hash_of(Hash::kMd5, payload.contents); });
  const PendingObject pending{
      payload.copy, {&etag, 1}, payload.contents.size(), [&](const Fields& conditions) {
        return put(payload, conditions);
      }};
  payload.outcome = co_await place_keeping_existing(client_, pending, options);
}

/// Most keys are free, so it first tries one conditional write. A server may refuse the condition.
Async<> Uploads::replace(const Payload& payload, const CopyOptions& options) {
  if (options.keeps_newer) {
    const Fields if_free{{"if-none-match", "*"}};
    const Status added = co_await put(payload, if_free);
    if (added.code() != ESTALE && added.code() != EREMOTEIO) co_return added;
  }
  const Commit commit = [&](const Fields& conditions) { return put(payload, conditions); };
  co_return co_await replace_object(client_, payload.copy, options.keeps_newer, commit);
}

Async<> Uploads::put(const Payload& payload, const Fields& conditions) {
  Fields headers = metadata_for(payload.copy.info);
  headers.insert(conditions.begin(), conditions.end());
  co_return co_await put_object(client_, payload.copy.destination, payload.contents, headers);
}

Async<> Uploads::store_symlink(const Copy& /*copy*/, const std::string& /*target*/,
                               const CopyOptions& /*options*/) {
  co_return fail(ENOTSUP);
}

Async<> Uploads::store_link(const Copy& /*copy*/, const Location& /*existing*/,
                            const CopyOptions& /*options*/) {
  co_return fail(ENOTSUP);
}

Async<TempFile> Uploads::begin(const Copy& copy, const CopyOptions& options) {
  if (options.keeps_newer) CO_TRY(co_await check_not_newer(client_, copy));
  TempFile temp_file{std::string(options.keeps_newer ? kWholeUnlessNewer : kWhole),
                     part_bytes_for(copy.info.size, options.part_bytes)};
  temp_file.part_records.resize(divide_up(copy.info.size, temp_file.part_bytes));
  // A single request publishes the file before its source is checked again. So the source must not
  // be changing, and it is not in the drain at a job's end.
  if (temp_file.part_records.size() == 1 && options.resumable &&
      options.existing == IfExisting::kReplace)
    co_return temp_file;
  CO_TRY_LET(resumed, co_await resume(copy, options, temp_file));
  if (resumed) co_return temp_file;

  Fields metadata = metadata_for(copy.info);
  metadata[kIdentityHeader] = identity_of(copy, options);
  CO_TRY_LET(upload, co_await Upload::begin(client_, copy.destination, metadata));
  temp_file.name = fmt::format("{}/{}", record_name(copy, options), upload.id);
  const Bytes record =
      wire::encode(Record{identity_of(copy, options), name_of(copy.destination), upload.id});
  const Location path = beside(copy.destination, temp_file.name);
  const Fields none;
  // The record's key may be too long, or forbidden. Then a retry just cannot find the upload.
  std::ignore = co_await put_object(client_, path, record, none);
  co_return temp_file;
}

/// Resumes the upload that an earlier attempt recorded, and returns true. If that upload cannot be
/// used, it aborts it.
Async<bool> Uploads::resume(const Copy& copy, const CopyOptions& options, TempFile& temp_file) {
  const Location path = beside(copy.destination, record_name(copy, options));
  const auto record = co_await read_record(client_, path);
  if (record.code() == ECOMM || record.code() == ETIMEDOUT) co_return record.error();
  if (!record) co_return false;
  const Upload upload{copy.destination, record->id};
  if (options.resumable && record->identity == identity_of(copy, options)) {
    const Status listed = co_await upload.list_parts(client_, copy.info.size, temp_file.part_bytes,
                                                     temp_file.part_records);
    temp_file.name = fmt::format("{}/{}", name_of(path), upload.id);
    if (listed) co_return true;
    std::ranges::fill(temp_file.part_records, "");
  }
  CO_TRY(co_await upload.abort(client_));
  co_return false;
}

Async<std::string> Uploads::fill(const Copy& copy, const FilePart& part, File& source) {
  Request request = upload_of(copy, part.temp_file).request_for_part(part.index);
  if (is_whole(part.temp_file))
    request = {"PUT", "write", copy.destination, {}, metadata_for(copy.info)};
  request.file = &source;
  request.range = part.range;
  if (is_whole(part.temp_file)) {
    const Commit commit = [&](const Fields& conditions) {
      return put_file(client_, request, conditions);
    };
    CO_TRY(co_await replace_object(client_, copy, part.temp_file == kWholeUnlessNewer, commit));
    co_return part.temp_file;
  }
  CO_TRY_LET(reply, co_await client_.call(request));
  std::string etag = value_of(reply.headers, "etag");
  if (etag.empty()) co_return cannot(request, fail(EPROTO, "the server gives no ETag"));
  co_return etag;
}

/// There is nothing to do, since the server keeps the list of parts.
Task<> Uploads::record_part(const Copy& /*copy*/, const TempFile& /*temp_file*/,
                            uint32_t /*index*/) {
  co_return;
}

Async<> Uploads::publish(const Copy& copy, const TempFile& temp_file, const CopyOptions& options) {
  if (is_whole(temp_file.name)) co_return kDone;
  const Commit commit = [&](const Fields& conditions) {
    return complete(copy, temp_file, options, conditions);
  };
  if (options.existing == IfExisting::kReplace) {
    CO_TRY(co_await replace_object(client_, copy, options.keeps_newer, commit));
    const Location record = beside(copy.destination, temp_file.name);
    std::ignore = co_await remove_object(client_, record);
    co_return kDone;
  }
  const PendingObject pending{copy, temp_file.part_records, temp_file.part_bytes, commit};
  CO_TRY(co_await place_keeping_existing(client_, pending, options));
  co_await abandon(copy, temp_file);  // It is still open if the same bytes were there.
  co_return kDone;
}

Async<> Uploads::complete(const Copy& copy, const TempFile& temp_file, const CopyOptions& options,
                          const Fields& conditions) {
  const Upload upload = upload_of(copy, temp_file.name);
  const Status completed = co_await upload.complete(client_, temp_file.part_records, conditions);
  if (completed.code() != ENOENT && completed.code() != ESTALE) co_return completed;
  // An attempt may have succeeded whose answer was lost.
  const auto there = co_await find_object(client_, copy.destination);
  const bool ours = there && value_of(*there, kIdentityHeader) == identity_of(copy, options);
  co_return ours ? kDone : completed;
}

/// If the abort fails the record stays, so that the next attempt finds the upload.
Task<> Uploads::abandon(const Copy& copy, const TempFile& temp_file) {
  if (is_whole(temp_file.name)) co_return;
  const Upload upload = upload_of(copy, temp_file.name);
  const Status aborted = co_await upload.abort(client_);
  const Location record = beside(copy.destination, temp_file.name);
  if (aborted) std::ignore = co_await remove_object(client_, record);
}

Async<> Uploads::abort_recorded(const Location& path) {
  if (!name_of(path).starts_with(kRecordPrefix)) co_return kDone;
  const auto record = co_await read_record(client_, path);
  if (record.code() == ENOENT) co_return kDone;
  CO_TRY(record);
  const Upload upload{beside(path, record->name), record->id};
  co_return co_await upload.abort(client_);
}

}  // namespace cistern::stage::s3

#include "stage/s3/multipart.hpp"

#include "stage/s3/objects.hpp"

namespace cistern::stage::s3 {
namespace {

constexpr uint64_t kMaxParts = 10'000;
constexpr uint64_t kMinPartBytes = 5 * kMiB;

Async<> copy_parts(Client& client, const Upload& upload, const Fields& source, uint64_t size,
                   uint64_t part_bytes) {
  std::vector<std::string> etags;
  for (uint64_t at = 0; at < size; at += part_bytes) {
    Request request = upload.request_for_part(static_cast<uint32_t>(etags.size()));
    request.headers = source;
    request.headers["x-amz-copy-source-range"] =
        fmt::format("bytes={}-{}", at, std::min(at + part_bytes, size) - 1);
    request.result_root = "CopyPartResult";
    CO_TRY_LET(reply, co_await client.call(request));
    etags.push_back(value_of(reply.document.fields, "ETag"));
  }
  const Fields unconditional;
  co_return co_await upload.complete(client, etags, unconditional);
}

}  // namespace

uint64_t part_bytes_for(uint64_t size, uint64_t wanted) {
  return std::max({wanted, kMinPartBytes, divide_up(divide_up(size, kMaxParts), kMiB) * kMiB});
}

Async<Upload> Upload::begin(Client& client, const Location& path, const Fields& metadata) {
  const Request request{
      "POST", "write", path, {{"uploads", ""}}, metadata, "InitiateMultipartUploadResult"};
  CO_TRY_LET(reply, co_await client.call(request));
  Upload upload{path, value_of(reply.document.fields, "UploadId")};
  if (upload.id.empty()) co_return cannot(request, fail(EPROTO, "the server names no upload"));
  co_return upload;
}

Request Upload::request_for_part(uint32_t index) const {
  return {"PUT", "write", path, {{"partNumber", std::to_string(index + 1)}, {"uploadId", id}}};
}

Async<> Upload::list_parts(Client& client, uint64_t size, uint64_t part_bytes,
                           std::span<std::string> etags) const {
  Request request{"GET", "resume", path, {{"uploadId", id}}, {}, "ListPartsResult"};
  for (uint64_t last = 0;;) {
    CO_TRY_LET(reply, co_await client.call(request));
    const uint64_t before = last;
    for (const Fields& part : reply.document.records["Part"]) {
      const uint64_t number = number_in(value_of(part, "PartNumber"));
      if (number == 0 || number > etags.size()) continue;
      const uint64_t length = std::min(part_bytes, size - ((number - 1) * part_bytes));
      if (number_in(value_of(part, "Size")) == length) etags[number - 1] = value_of(part, "ETag");
      last = std::max(last, number);
    }
    if (value_of(reply.document.fields, "IsTruncated") != "true" || last == before) co_return kDone;
    request.query["part-number-marker"] = std::to_string(last);
  }
}

Async<> Upload::complete(Client& client, std::span<const std::string> etags,
                         const Fields& conditions) const {
  const std::string parts = list_of_parts(etags);
  Request request{
      "POST", "write", path, {{"uploadId", id}}, conditions, "CompleteMultipartUploadResult"};
  request.body = bytes_of(parts);
  co_return status_of(co_await client.call(request));
}

Async<> Upload::abort(Client& client) const {
  Request request{"DELETE", "abort the upload of", path, {{"uploadId", id}}};
  request.ignores_outage = true;
  const auto reply = co_await client.call(request);
  co_return reply.code() == ENOENT ? kDone : status_of(reply);
}

Async<> copy_object(Client& client, const Location& from, const Fields& headers, const Location& to,
                    uint64_t part_bytes) {
  const Object object = object_at(from);
  const Fields source{
      {"x-amz-copy-source", url_encoded(fmt::format("/{}/{}", object.bucket, object.key), "/")},
      {"x-amz-copy-source-if-match", value_of(headers, "etag")}};
  const Info info = info_of(headers);
  part_bytes = part_bytes_for(info.size, part_bytes);
  if (info.size <= part_bytes) {
    const Request request{"PUT", "write", to, {}, source, "CopyObjectResult"};
    co_return status_of(co_await client.call(request));
  }
  const Fields metadata = metadata_for(info);
  CO_TRY_LET(upload, co_await Upload::begin(client, to, metadata));
  const Status copied = co_await copy_parts(client, upload, source, info.size, part_bytes);
  if (!copied) std::ignore = co_await upload.abort(client);
  co_return copied;
}

}  // namespace cistern::stage::s3

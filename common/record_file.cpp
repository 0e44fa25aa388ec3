#include "common/record_file.hpp"

#include "common/checksum.hpp"
#include "common/directory.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace cistern {
namespace {

/// Raised whenever a struct that is kept in a record file changes.
constexpr uint32_t kRecordFormat = 3;

struct Record {
  uint32_t format = kRecordFormat;
  uint32_t checksum = 0;
  ByteView body;
};

}  // namespace

Status save_record_bytes(const std::string& path, ByteView body, Durability durability) {
  return replace_file(path, wire::encode(Record{.checksum = crc32c(body), .body = body}),
                      durability);
}

Result<Bytes> load_record_bytes(const std::string& path) {
  TRY_LET(contents, read_file(path, kGiB));
  wire::Reader start(bytes_of(contents));
  if (const auto format = start.next<uint32_t>(); start.ok() && format != kRecordFormat) {
    return fail(ENOTSUP, "{} has format {}, and this version of Cistern reads format {}",
                quote(path), format, kRecordFormat);
  }
  const auto record = wire::decode<Record>(bytes_of(contents));
  if (!record || crc32c(record->body) != record->checksum) {
    return fail(EIO, "{} is damaged", quote(path));
  }
  return copy_of(record->body);
}

Result<std::vector<std::string>> list_records(const std::string& directory) {
  TRY(make_directories(directory));
  TRY_LET(names, list_directory(directory));
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    if (!name.ends_with(".new")) paths.push_back(join_path(directory, name));
  }
  return paths;
}

}  // namespace cistern

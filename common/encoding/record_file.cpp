#include "common/encoding/record_file.hpp"

#include "common/base/checksum.hpp"
#include "common/system/directory.hpp"

namespace cistern {
namespace {

/// The version of the envelope and the encoding. It does not change when a record gains a field.
constexpr uint32_t kRecordFormat = 4;

struct Envelope {
  uint32_t format = kRecordFormat;
  uint32_t checksum = 0;
  ByteView body;
};

}  // namespace

Bytes wrap_record(ByteView body) {
  return wire::encode(Envelope{.checksum = crc32c(body), .body = body});
}

Result<Bytes> unwrap_record(ByteView stored, released::Converter convert) {
  const auto envelope = wire::decode<Envelope>(stored);
  const bool whole = envelope && crc32c(envelope->body) == envelope->checksum;
  const auto format = wire::Reader(stored).next<uint32_t>();
  if (whole && format == kRecordFormat) return copy_of(envelope->body);
  if (convert != nullptr && (!whole || format == released::kRecordFormat)) {
    // Records that the earlier release kept inside a buffer have no envelope.
    if (auto converted = convert(whole ? envelope->body : stored)) return converted;
  }
  if (format > kRecordFormat || (whole && format != released::kRecordFormat)) {
    return fail(ENOTSUP, "it has format {}, and this version of Cistern reads formats {} and {}",
                format, released::kRecordFormat, kRecordFormat);
  }
  return fail(EIO, "it is damaged");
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

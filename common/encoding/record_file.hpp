// A record that is stored by itself: one struct, with a format number and a checksum.
#pragma once

#include <string>
#include <vector>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/encoding/released.hpp"
#include "common/encoding/tagged.hpp"
#include "common/system/posix.hpp"

namespace cistern {

Bytes wrap_record(ByteView body);
/// The tagged body. `convert` is for one that an earlier release stored, and may be null if none
/// stored this kind. EIO if it is damaged, and ENOTSUP if a later release stored it.
Result<Bytes> unwrap_record(ByteView stored, released::Converter convert);

/// The paths of the records in a directory, which is made if it is missing.
Result<std::vector<std::string>> list_records(const std::string& directory);

template <class T>
Bytes pack_record(const T& record) {
  return wrap_record(tagged::encode(record));
}

template <class T>
Result<T> unpack_record(ByteView stored, released::Converter convert = nullptr) {
  TRY_LET(body, unwrap_record(stored, convert));
  return tagged::decode<T>(body);
}

/// Replaces the file whole.
template <class T>
Status save_record(const std::string& path, const T& record,
                   Durability durability = Durability::kSynced) {
  return replace_file(path, pack_record(record), durability);
}

template <class T>
Result<T> load_record(const std::string& path, released::Converter convert = nullptr) {
  TRY_LET(stored, read_file(path, kGiB));
  auto record = unpack_record<T>(bytes_of(stored), convert);
  if (!record) return record.error().within("cannot read " + quote(path));
  return record;
}

}  // namespace cistern

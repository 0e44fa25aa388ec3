// Stores one struct as a file of its own, as the coordinator's records and bbd's ledger are. The
// struct has the encoding of tagged.hpp, inside an *envelope* with a format number and a checksum.
// The calls that take a path block.
#pragma once

#include <string>
#include <vector>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/encoding/released.hpp"
#include "common/encoding/tagged.hpp"
#include "common/system/posix.hpp"

namespace cistern {

/// Puts a tagged body into an envelope.
Bytes wrap_record(ByteView body);
/// Checks the envelope, and returns the tagged body. `convert` upgrades a record that an earlier
/// release stored, and may be null if none stored this kind. EIO if the record is damaged, and
/// ENOTSUP if a later release stored it.
Result<Bytes> unwrap_record(ByteView stored, released::Converter convert);

/// Returns the paths of the records in a directory, without unfinished ones. Makes the directory if
/// it is missing.
Result<std::vector<std::string>> list_records(const std::string& directory);

/// Returns the bytes of a record's file.
template <class T>
Bytes pack_record(const T& record) {
  return wrap_record(tagged::encode(record));
}

/// Decodes what pack_record() returned. `convert` and the errors are as for unwrap_record().
template <class T>
Result<T> unpack_record(ByteView stored, released::Converter convert = nullptr) {
  TRY_LET(body, unwrap_record(stored, convert));
  return tagged::decode<T>(body);
}

/// Writes a record's file. A crash leaves either the old record or the new one.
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

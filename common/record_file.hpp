// Files that hold one struct, checksummed and versioned, and are replaced whole.
#pragma once

#include <string>
#include <vector>

#include "common/posix.hpp"
#include "common/wire.hpp"

namespace cistern {

Status save_record_bytes(const std::string& path, ByteView body,
                         Durability durability = Durability::kSynced);
Result<Bytes> load_record_bytes(const std::string& path);

/// The paths of the records in a directory, which is made if it is missing.
Result<std::vector<std::string>> list_records(const std::string& directory);

template <class T>
Status save_record(const std::string& path, const T& record,
                   Durability durability = Durability::kSynced) {
  return save_record_bytes(path, wire::encode(record), durability);
}

template <class T>
Result<T> load_record(const std::string& path) {
  TRY_LET(body, load_record_bytes(path));
  return wire::decode<T>(body);
}

}  // namespace cistern

// Converts the records that were stored before fields had tags: record format 3 and journal format
// 2. Each function takes one such record, and returns it as common/encoding/tagged.hpp encodes it.
#pragma once

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"

namespace cistern::released {

inline constexpr uint32_t kRecordFormat = 3;
inline constexpr uint32_t kJournalFormat = 2;

using Converter = Result<Bytes> (*)(ByteView untagged);

// Record files: the coordinator's record of a buffer, an entry of bbd's ledger, the job of a `bbctl
// run`, the label of a dataset's cache directory, and a node's traces.
Result<Bytes> buffer_record(ByteView untagged);
Result<Bytes> ledger_entry(ByteView untagged);
Result<Bytes> private_job(ByteView untagged);
Result<Bytes> cache_directory_label(ByteView untagged);
Result<Bytes> traces(ByteView untagged);

// Records that are kept as files inside a buffer.
Result<Bytes> checkpoint_set(ByteView untagged);
Result<Bytes> staging(ByteView untagged);

// Records in the journals of a shard, of a store's index, and of its stripes.
Result<Bytes> shard_changes(ByteView untagged);
Result<Bytes> index_change(ByteView untagged);
Result<Bytes> stripe_change(ByteView untagged);

}  // namespace cistern::released

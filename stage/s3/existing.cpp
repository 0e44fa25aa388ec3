#include "stage/s3/existing.hpp"

#include "stage/placement.hpp"
#include "stage/s3/digest.hpp"
#include "stage/s3/multipart.hpp"
#include "stage/s3/objects.hpp"
#include "stage/s3/reader.hpp"

namespace cistern::stage::s3 {
namespace {

constexpr int kMaxRaces = 16;

Async<bool> has_same_contents(Client& client, const PendingObject& pending, const Info& there) {
  if (there.size != pending.copy.info.size) co_return false;
  const auto file = open_object(client, pending.copy.destination, there, there.size);
  Bytes bytes;
  uint64_t at = 0;
  for (const std::string& etag : pending.etags) {
    Hasher hasher(Hash::kMd5);
    for (const uint64_t end = std::min(at + pending.part_bytes, there.size); at < end;) {
      bytes.resize(std::min(end - at, kMiB));
      CO_TRY(co_await file->read(at, bytes));
      at += co_await client.pool().run([&] {
        hasher.add(bytes);
        return bytes.size();
      });
    }
    const std::string sum = hasher.finish();
    if (sum.empty() || version_of(sum) != version_of(etag)) co_return false;
  }
  co_return true;
}

Async<> back_up(Client& client, const Location& path, const Fields& headers,
                const CopyOptions& options) {
  for (uint32_t number = 1;; ++number) {
    const Location aside = backup_name(path, number);
    const auto taken = co_await find_object(client, aside);
    if (taken.code() == ENOENT)
      co_return co_await copy_object(client, path, headers, aside, options.part_bytes);
    CO_TRY(taken);
  }
}

/// ESTALE if another writer has changed the key meanwhile.
Async<> try_to_place(Client& client, const PendingObject& pending, const CopyOptions& options) {
  const Location& path = pending.copy.destination;
  const auto there = co_await find_object(client, path);
  Fields conditions;
  if (there.code() == ENOENT) {
    conditions["if-none-match"] = "*";
  } else {
    CO_TRY(there);
    const Info info = info_of(*there);
    if (options.keeps_newer && supersedes(info, pending.copy)) co_return superseded(path);
    CO_TRY_LET(same, co_await has_same_contents(client, pending, info));
    if (same) co_return kDone;
    if (options.existing == IfExisting::kFail) co_return in_the_way(path);
    CO_TRY(co_await back_up(client, path, *there, options));
    conditions["if-match"] = value_of(*there, "etag");
  }
  co_return co_await pending.commit(conditions);
}

}  // namespace

Async<Fields> check_not_newer(Client& client, const Copy& copy) {
  const auto there = co_await find_object(client, copy.destination);
  // A user who may only write cannot be told what is there.
  if (there.code() == EACCES) co_return Fields();
  if (there.code() == ENOENT) co_return Fields{{"if-none-match", "*"}};
  CO_TRY(there);
  if (supersedes(info_of(*there), copy)) co_return superseded(copy.destination);
  co_return Fields{{"if-match", value_of(*there, "etag")}};
}

Async<> replace_object(Client& client, const Copy& copy, bool keeps_newer, Commit commit) {
  for (int races = 0; keeps_newer && races < kMaxRaces; ++races) {
    CO_TRY_LET(conditions, co_await check_not_newer(client, copy));
    const Status replaced = co_await commit(conditions);
    if (replaced.code() == EREMOTEIO) break;  // A server may refuse the condition itself.
    if (replaced.code() != ESTALE) co_return replaced;
  }
  const Fields unconditional;
  co_return co_await commit(unconditional);
}

Async<> place_keeping_existing(Client& client, const PendingObject& pending,
                               const CopyOptions& options) {
  for (int races = 0;; ++races) {
    const Status placed = co_await try_to_place(client, pending, options);
    if (placed.code() != ESTALE || races == kMaxRaces) co_return placed;
  }
}

}  // namespace cistern::stage::s3

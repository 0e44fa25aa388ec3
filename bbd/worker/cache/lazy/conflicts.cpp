#include "bbd/worker/cache/lazy/conflicts.hpp"

#include "bbd/worker/client/buffer_tree.hpp"
#include "stage/placement.hpp"

namespace cistern::lazy {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;

/// True if `existing` is as the cache found it, or last wrote it. The file's own shard usually
/// knows, so it is asked first.
Async<bool> is_known(fabric::Rpc& rpc, const stage::Copy& copy, const stage::Info& existing) {
  const auto has_it = [&](const std::vector<metadata::Source>& known) {
    return std::ranges::any_of(known, [&](const metadata::Source& one) {
      return existing.has_contents_of(client::info_of(one));
    });
  };
  const FindKnown request{copy.destination.text()};
  CO_TRY_LET(here, co_await rpc.call(metadata::shard_of(InodeId{copy.info.identity}), request));
  if (has_it(here)) co_return true;
  CO_TRY_LET(anywhere, co_await rpc.call_all(request));
  co_return std::ranges::any_of(anywhere, has_it);
}

}  // namespace

bool is_copy_of(const stage::Info& existing, const stage::Info& info) {
  return existing.kind == info.kind && existing.size == info.size &&
         (existing.mtime_ns == info.mtime_ns ||
          existing.mtime_ns == info.mtime_ns / kSecondNs * kSecondNs);
}

Async<Resolution> resolve_conflict(const stage::Context& staging, fabric::Rpc& rpc,
                                   const stage::Copy& copy, bool job_is_over) {
  stage::FileSystem& backing = staging.trees.backing().files;
  const Location& destination = copy.destination;
  const auto existing = co_await backing.stat(destination, stage::Links::kKeep);
  const bool newer = existing && is_newer(*existing, copy.info, staging.clock.wall_ns());
  const Resolution in_place{destination, "", newer ? last_written_ns(*existing) : 0};
  if (!existing || existing->kind != stage::Kind::kFile) co_return in_place;
  const bool loses_data = co_await would_lose_data(staging.trees, copy);
  if (loses_data && !job_is_over) co_return Resolution{};
  if (loses_data) {
    const auto partial = as_partial(copy);
    co_return Resolution{partial.first.destination, partial.second};
  }
  CO_TRY_LET(known, co_await is_known(rpc, copy, *existing));
  if (known) co_return in_place;
  CO_TRY_LET(beside, co_await find_backup_target(staging.trees, copy));
  if (beside.name == destination) co_return in_place;
  if (newer) co_return Resolution{beside.name, kept_both_warning(copy, beside.name)};

  CO_TRY_LET(backup, co_await stage::back_up(backing, destination));
  co_return Resolution{
      destination,
      fmt::format("{} was changed both in the cache and outside it; it has the cache's "
                  "contents, which are newer, and the others are in {}",
                  quote(destination), quote(backup)),
      0};
}

}  // namespace cistern::lazy

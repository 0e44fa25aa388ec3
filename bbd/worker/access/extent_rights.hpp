// Decides whether a user may read some stored bytes of a persistent buffer, or dispose of them.
//
// External clients go to the stores directly, and extents can be guessed. So a store lets a user
// have only what that user's job has appended, and the bytes of files to which the user has rights.
#pragma once

#include <boost/icl/interval_set.hpp>

#include "bbd/worker/access/permissions.hpp"
#include "bbd/worker/store/store.hpp"

namespace cistern::access {

/// What a user wants to do with some bytes. To read them needs R_OK on their file, or X_OK, since a
/// program must be read to be run. To *dispose* of them is to release them or to make them part of
/// a file, and needs both R_OK and W_OK.
enum class Purpose : uint8_t { kRead, kDispose };

/// From a member to the primary of all these extents. EACCES unless the user may use them all for
/// the purpose.
struct CheckExtents {
  static constexpr std::string_view kName = "access.check_extents";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  Credentials user;
  Purpose purpose = Purpose::kRead;
  std::vector<store::Extent> extents{};
};

/// Each Authoriser owns one. It serves CheckExtents for the member's own store, and caches which
/// bytes each user has been granted.
class ExtentRights {
 public:
  ExtentRights(fabric::Rpc& rpc, const store::Store& store);

  /// Drops the cached grants. Call it when a job attaches or detaches.
  void forget() { granted_.clear(); }
  /// Grants the user an extent that this member's store has just appended or reserved for them.
  void note_appended(uint32_t uid, const store::Extent& extent);
  /// Checks extents in any store, by asking their primaries. EACCES unless the user may use them
  /// all.
  Async<> check(const Credentials& user, Purpose purpose, std::span<const store::Extent> extents);

 private:
  using Key = std::tuple<uint32_t, Purpose, SegmentId>;

  Async<> check_here(const CheckExtents& request);
  /// Asks the shards which of a segment's bytes the user may have, and grants those.
  Async<> load_grants(const Credentials& user, Purpose purpose, SegmentId id);
  void grant(uint32_t uid, Purpose purpose, const store::Extent& extent);
  [[nodiscard]] bool is_granted(uint32_t uid, Purpose purpose, const store::Extent& extent) const;

  fabric::Rpc& rpc_;
  const store::Store& store_;
  /// The granted ranges, by uid, purpose and segment.
  std::map<Key, boost::icl::interval_set<uint64_t>> granted_;
};

}  // namespace cistern::access

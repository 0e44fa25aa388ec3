// Tells whether a user may read some stored bytes of a persistent buffer, or dispose of them.
//
// Guests go to the stores directly, with extents that can be guessed. So a store lets a user have
// only what that user's job has appended, and the bytes of files that the user has rights to.
#pragma once

#include <boost/icl/interval_set.hpp>

#include "bbd/worker/access/permissions.hpp"
#include "bbd/worker/store/store.hpp"

namespace cistern::access {

/// Reading takes R_OK or, as a program must be read to be run, X_OK. Disposing is to release bytes
/// or to make them part of a file, and takes R_OK and W_OK.
enum class Purpose : uint8_t { kRead, kDispose };

/// To the holder of all these extents. EACCES unless the user may.
struct CheckExtents {
  static constexpr std::string_view kName = "access.check_extents";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  Credentials user;
  Purpose purpose = Purpose::kRead;
  std::vector<store::Extent> extents{};
};

class ExtentRights {
 public:
  ExtentRights(fabric::Rpc& rpc, const store::Store& store);

  /// For when a job comes or goes.
  void forget() { granted_.clear(); }
  /// For what this store has just given the user.
  void note_appended(uint32_t uid, const store::Extent& extent);
  /// For extents in any store.
  Async<> check(const Credentials& user, Purpose purpose, std::span<const store::Extent> extents);

 private:
  using Key = std::tuple<uint32_t, Purpose, SegmentId>;

  Async<> check_here(const CheckExtents& request);
  /// Asks the shards which of a segment's bytes the user may have.
  Async<> learn(const Credentials& user, Purpose purpose, SegmentId id);
  void grant(uint32_t uid, Purpose purpose, const store::Extent& extent);
  [[nodiscard]] bool is_granted(uint32_t uid, Purpose purpose, const store::Extent& extent) const;

  fabric::Rpc& rpc_;
  const store::Store& store_;
  std::map<Key, boost::icl::interval_set<uint64_t>> granted_;
};

}  // namespace cistern::access

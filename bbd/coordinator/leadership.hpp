// Makes one of two coordinators the active one, through the directory that they share.
//
// The active one owns the directory "term-N" with the highest N, and changes it every second. A
// standby that sees no change for ten seconds makes "term-N+1", and removes the older one. Records
// are written in the owner's directory and renamed into place, so that removal fences the old
// coordinator off however long it has been stalled. It needs no locks, and no clocks that agree.
#pragma once

#include <string>

#include "common/async/clock.hpp"
#include "common/base/result.hpp"

namespace cistern::coordinator {

/// Its calls block.
class Leadership {
 public:
  static constexpr Duration kHeartbeat = 1s;
  /// A coordinator that has not renewed its term for so long answers nobody until it has.
  static constexpr Duration kLease = 5s;
  static constexpr Duration kTakeover = 2 * kLease;

  /// `host` names this machine, on which no other coordinator may be running.
  Leadership(std::string directory, std::string host)
      : directory_(std::move(directory)), host_(std::move(host)) {}

  /// One look at the other coordinator. True if this one is now active, which it becomes once the
  /// other has shown no life for `timeout`.
  Result<bool> try_to_lead(Instant now, Duration timeout);
  /// ESTALE once another has taken over.
  [[nodiscard]] Status renew() const;

  /// Where a record must be written before it gets its name.
  [[nodiscard]] std::string scratch() const { return path_of(term_); }

 private:
  [[nodiscard]] std::string path_of(uint32_t term) const;
  [[nodiscard]] Result<std::vector<uint32_t>> list_terms() const;
  Result<bool> begin_term(uint32_t term);

  std::string directory_;
  std::string host_;
  uint32_t term_ = 0;
  /// The other's term and its time of change, and since when those have been so.
  std::pair<uint32_t, int64_t> seen_{};
  Instant seen_since_{};
};

}  // namespace cistern::coordinator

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

/// Each coordinator daemon makes one. Its calls block. The main thread calls try_to_lead() until it
/// succeeds, and a thread of its own then calls renew().
class Leadership {
 public:
  /// How often the active coordinator renews its term.
  static constexpr Duration kHeartbeat = 1s;
  /// A coordinator that has not renewed its term for so long answers nobody until it has.
  static constexpr Duration kLease = 5s;
  /// How long a standby must see no renewal before it takes over.
  static constexpr Duration kTakeover = 2 * kLease;

  /// `host` names this machine, on which no other coordinator may be running.
  Leadership(std::string directory, std::string host)
      : directory_(std::move(directory)), host_(std::move(host)) {}

  /// Looks once at the newest term, and returns true if this coordinator is now the active one. It
  /// takes over if there is no term, if the term is this host's, or if the calls so far have seen
  /// no renewal for `timeout`.
  Result<bool> try_to_lead(Instant now, Duration timeout);
  /// Shows the standby that this coordinator is alive. ESTALE once another has taken over.
  [[nodiscard]] Status renew() const;

  /// Returns this term's directory, where a record must be written before it is renamed into place.
  [[nodiscard]] std::string scratch() const { return path_of(term_); }

 private:
  [[nodiscard]] std::string path_of(uint32_t term) const;
  [[nodiscard]] Result<std::vector<uint32_t>> list_terms() const;
  Result<bool> begin_term(uint32_t term);

  std::string directory_;
  std::string host_;
  uint32_t term_ = 0;
  /// The newest term and its directory's time of change, as last seen, and since when they have
  /// stayed the same.
  std::pair<uint32_t, int64_t> seen_{};
  Instant seen_since_{};
};

}  // namespace cistern::coordinator

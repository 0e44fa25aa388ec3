// Finds and mends damage in bytes that nobody reads, before a loss makes them the only ones.
//
// A pass goes through a worker's own segments, their copies on its partners, and the parity that it
// keeps. Copies and parity have no checksums, so they are compared with data that has passed its.
#pragma once

#include "bbd/worker/replication/stripes.hpp"
#include "common/site/config.hpp"

namespace cistern::replication {

class Scrubber {
 public:
  Scrubber(Clock& clock, const store::Store& store, Mirror& mirror, Stripes& stripes)
      : clock_(clock), store_(store), mirror_(mirror), stripes_(stripes) {}
  Scrubber(const Scrubber&) = delete;
  Scrubber& operator=(const Scrubber&) = delete;
  ~Scrubber() { clock_.cancel(timer_); }

  void start(const ScrubConfig& config);

 private:
  void rest();
  Task<> pass();
  Task<> scrub_segment(SegmentId id, ByteSpan room);
  Task<> scrub_parity(const store::Extent& unit, ByteSpan room);
  Task<> throttle(uint64_t bytes);

  Clock& clock_;
  const store::Store& store_;
  Mirror& mirror_;
  Stripes& stripes_;
  ScrubConfig config_;
  TimerId timer_{};
  log::Recurring beyond_repair_;
};

}  // namespace cistern::replication

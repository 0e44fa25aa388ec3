// The leader's view of one stream: commits its saves, drains the newest, and drops the rest.
//
// The buffer holds at most the newest committed version, the one draining and the one arriving. All
// of that is in the buffer's own files, so a leader that restarts carries on from them.
#pragma once

#include <map>

#include "bbd/checkpoint/protocol.hpp"
#include "stage/transfer.hpp"

namespace cistern::checkpoint {

class Series {
 public:
  Series(const stage::Context& staging, Stream stream);

  /// Forgets saves that never completed, and finds the newest one that did. No part may be
  /// arriving.
  Async<> reset(const Stream& stream);
  Async<> add_part(const PartStored& report);

  /// See AwaitDrain.
  Async<bool> drain_state(bool wait);
  /// Drains the newest version, whatever failed before; under `redirect`, if that is not empty.
  Task<Outcome> finish(const std::string& redirect);

  [[nodiscard]] CheckpointProgress progress() const;

 private:
  struct Saved {
    uint64_t sequence = 0;
    int64_t version = 0;
  };
  struct Arrival {
    uint32_t parts = 0;
    uint64_t bytes = 0;
    std::vector<ManifestFile> files;
    Status stored = kDone;
  };

  Async<> commit(uint64_t sequence, Arrival& arrival);
  Async<> apply_umask(const std::string& directory);
  void start_drain();
  Task<> drain();
  Task<> drop(uint64_t sequence);
  [[nodiscard]] std::string path_of(uint64_t sequence) const;
  [[nodiscard]] bool is_drained() const;

  const stage::Context& staging_;
  stage::Tree& buffer_;
  Stream stream_;
  std::string redirect_;
  std::map<uint64_t, Arrival> arriving_;
  /// Sequence 0 is none.
  Saved newest_;
  Saved draining_;
  Saved drained_;
  Status last_save_ = kDone;
  Status last_drain_ = kDone;
  std::vector<std::string> drain_warnings_;
  Signal drain_ended_;
  Gate drainer_;
};

}  // namespace cistern::checkpoint

// The collective steps of a save: capture into the arena, agree, and hand over to the worker.
#pragma once

#include <optional>

#include "common/control/checkpoint_protocol.hpp"
#include "common/control/client.hpp"
#include "common/manifest.hpp"
#include "libckpt/arena.hpp"
#include "libckpt/group.hpp"

namespace cistern::ckpt {

class Saver {
 public:
  /// `sequence` is that of the stream's newest save so far.
  Saver(Group& group, const Client& worker, Stream stream, uint64_t sequence);

  /// Local. Readies the arena ahead of time, so that the first save does not pay for it.
  Status prepare(std::span<const Region> regions);
  /// Collective. `regions` may hold this rank's reason not to save.
  Status save(const Result<std::vector<Region>>& regions, int64_t version);
  /// Local. Waits until this rank's last part is stored.
  Status await_stored();

 private:
  Status capture(const Result<std::vector<Region>>& regions);
  Status describe_layout();
  Status hand_over(int64_t version);

  Group& group_;
  const Client& worker_;
  /// The last part handed over.
  PartId part_;
  bool pending_ = false;
  Arena arena_;
  /// This rank's layouts as rank 0 last heard of them.
  std::vector<Layout> described_;
  // On rank 0 only.
  Manifest manifest_;
  std::string index_;
};

}  // namespace cistern::ckpt

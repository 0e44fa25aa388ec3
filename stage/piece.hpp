// The unit of staging work that is handed to one worker.
#pragma once

#include "stage/tree.hpp"

namespace cistern::stage {

struct Piece {
  static constexpr std::string_view kName = "stage.piece";
  /// Whether a directory is new.
  using Reply = bool;

  enum class Work : uint8_t {
    kDirectory,  // Makes `destination`. In the buffer it is born on this worker's shard.
    kWholeFile,  // Copies a file to `draft` and renames that to `destination`.
    kRange,      // Copies a range into `draft`, which exists.
  };

  Work work = Work::kWholeFile;
  std::string source;
  std::string draft;
  std::string destination;
  Info info;
  uint64_t offset = 0;
  uint64_t length = 0;
};

Async<bool> carry_out(const Trees& trees, const Piece& piece);

/// Gives a finished draft its source's attributes, and then its name.
Async<> publish_draft(const Trees& trees, const Piece& piece);

/// The workers over which a transfer is spread.
class Crew {
 public:
  virtual ~Crew() = default;

  [[nodiscard]] virtual uint32_t size() const = 0;
  /// Has `worker` carry the piece out.
  virtual Async<bool> assign(NodeId worker, const Piece& piece) = 0;
};

}  // namespace cistern::stage

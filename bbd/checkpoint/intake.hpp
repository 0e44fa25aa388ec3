// Takes the parts that this node's ranks have captured, and stores them as ordinary files.
#pragma once

#include <map>

#include "bbd/checkpoint/protocol.hpp"

namespace cistern::checkpoint {

class Intake {
 public:
  /// `directive` is the job's, and `mount_point` is where the job sees the buffer.
  Intake(Clock& clock, Pool& pool, fabric::Rpc& rpc, stage::Tree& buffer,
         std::optional<CheckpointPolicy> directive, std::string mount_point);

  /// Serves libckpt's requests.
  void serve(Service& applications);

  /// Refuses new parts, and returns when those already captured have been stored and reported.
  Task<> close();

 private:
  /// The stream's directory, the sequence and the rank.
  using PartKey = std::tuple<std::string, uint64_t, uint32_t>;

  Async<OpenedStream> open(const OpenStream& request);
  Status capture(const CapturePart& request, Caller& caller);
  Async<bool> await_part(const AwaitPart& request);
  Async<bool> await_drain(const AwaitDrain& request);
  Async<> settle(const Settle& request);

  Task<> take(CapturePart captured, Fd arena);
  Async<std::vector<ManifestFile>> store_files(const CapturePart& captured, int arena);
  Async<ManifestFile> store_file(const std::string& directory, const ArenaFile& file, int arena);

  Pool& pool_;
  fabric::Rpc& rpc_;
  stage::Tree& buffer_;
  std::optional<CheckpointPolicy> directive_;
  std::string mount_point_;
  bool closed_ = false;
  /// Empty while a part is being stored, and then its outcome, until its rank has asked.
  std::map<PartKey, std::optional<Status>> parts_;
  Signal part_done_;
  Gate taking_;
};

}  // namespace cistern::checkpoint

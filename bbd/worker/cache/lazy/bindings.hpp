// Serves the requests by which a cache's write-back reads and updates one shard's table of sources.
//
// To *bind* an inode is to record its source: the file, directory or link on backing storage that
// it matches. A *former* source is one that an inode had before it was changed, moved or removed.
// protocol.hpp and bbd/worker/metadata/source_protocol.hpp describe the requests.
#pragma once

#include "bbd/worker/cache/lazy/evictor.hpp"

namespace cistern::lazy {

/// Each member's Lazy owns one.
class Bindings {
 public:
  Bindings(metadata::Shard& shard, Service& service, Evictor& evictor);

 private:
  Result<std::optional<metadata::Source>> get_source(const GetSource& request);
  Async<> bind(const Bind& request);
  Result<ChangeCount> count_changes(const CountChanges& request);
  Result<std::vector<metadata::Source>> list_former(const ListFormer& request);
  Result<std::vector<metadata::Source>> find_known(const FindKnown& request);
  Async<> note_former(const NoteFormer& request);
  Async<> forget_former(const ForgetFormer& request);

  metadata::Shard& shard_;
  Evictor& evictor_;
};

}  // namespace cistern::lazy

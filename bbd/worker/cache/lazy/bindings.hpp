// Tells the write-back what one shard's inodes stand for, and records what it has done.
#pragma once

#include "bbd/worker/cache/lazy/evictor.hpp"

namespace cistern::lazy {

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

// Tells the write-back what one shard's inodes stand for, and records what it has done.
#pragma once

#include "bbd/lazy/evictor.hpp"

namespace cistern::lazy {

class Bindings {
 public:
  Bindings(meta::Shard& shard, Service& service, Evictor& evictor);

 private:
  Result<std::optional<meta::Source>> get_source(const GetSource& request);
  Async<> bind(const Bind& request);
  Result<ChangeCount> count_changes(const CountChanges& request);
  Result<std::vector<meta::Source>> list_former(const ListFormer& request);
  Result<std::vector<meta::Source>> find_known(const FindKnown& request);
  Async<> note_former(const NoteFormer& request);
  Async<> forget_former(const ForgetFormer& request);

  meta::Shard& shard_;
  Evictor& evictor_;
};

}  // namespace cistern::lazy

// The receiver of a tree that can rename: a file is written under a temporary name, and synced.
// No such name is used twice.
#pragma once

#include "stage/receiver.hpp"

namespace cistern::stage {

class Drafts : public Receiver {
 public:
  explicit Drafts(Tree& tree) : tree_(tree) {}

  Task<> store(std::span<Cargo> cargoes, const Terms& terms) override;
  Async<> store_symlink(const Copy& copy, const std::string& target, const Terms& terms) override;
  Async<> store_link(const Copy& copy, const std::string& existing, const Terms& terms) override;

  Async<Draft> begin(const Copy& copy, const Terms& terms) override;
  Async<std::string> fill(const Copy& copy, const Part& part, File& source) override;
  Task<> remember(const Copy& copy, const Draft& draft, uint32_t index) override;
  Async<> publish(const Copy& copy, const Draft& draft, const Terms& terms) override;
  Task<> abandon(const Copy& copy, const Draft& draft) override;
  Task<> sweep(const std::string& directory, const Terms& terms) override;

 protected:
  /// Gives a draft its source's attributes.
  virtual Async<> stamp(const Copy& copy, const std::string& draft);

 private:
  Async<std::unique_ptr<File>> write_draft(const Cargo& cargo, const std::string& draft);
  Task<std::vector<std::string>> find_drafts(const std::string& directory,
                                             const std::string& prefix);
  Task<bool> resume(const Copy& copy, Draft& draft, const Terms& terms);
  Async<> recall(const Copy& copy, const std::string& earlier, Draft& draft);
  Async<> check_parts(const Copy& copy, const Draft& draft);
  Async<> finish(const Copy& copy, const std::string& draft, const Terms& terms);

  Tree& tree_;
};

}  // namespace cistern::stage

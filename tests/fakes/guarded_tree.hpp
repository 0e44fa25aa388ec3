// The base class for fakes of backing storage. It wraps a real tree, and passes each change through
// guard(), where a subclass can count, delay or refuse it.
#pragma once

#include "stage/backing.hpp"
#include "stage/temp_file_receiver.hpp"

namespace cistern::fakes {

/// A subclass implements guard() and open(). Reads of names and attributes go straight to the real
/// tree. See DyingTree for an example.
class GuardedTree : public stage::BackingFileSystem {
 public:
  explicit GuardedTree(std::unique_ptr<BackingFileSystem> real) : real_(std::move(real)) {}

  Async<stage::Info> stat(const Location& path, stage::Links links) override {
    return real_->stat(path, links);
  }
  Async<std::vector<std::string>> list(const Location& path) override { return real_->list(path); }
  Async<std::unique_ptr<stage::Listing>> scan(const Location& path) override {
    return real_->scan(path);
  }
  Async<std::string> read_symlink(const Location& path) override {
    return real_->read_symlink(path);
  }
  /// Returns a receiver that works through this tree. The real tree's would bypass guard().
  stage::Receiver& receiver() override { return receiver_; }

  Async<> make_directory(const Location& path) override {
    return guard(real_->make_directory(path));
  }
  Async<> make_symlink(const std::string& target, const Location& path) override {
    return guard(real_->make_symlink(target, path));
  }
  Async<> link(const Location& existing, const Location& path) override {
    return guard(real_->link(existing, path));
  }
  Async<> set_attributes(const Location& path, const stage::Info& info) override {
    return guard(real_->set_attributes(path, info));
  }
  Async<> rename(const Location& from, const Location& to) override {
    return guard(real_->rename(from, to));
  }
  Async<> remove(const Location& path) override { return guard(real_->remove(path)); }
  Async<> sync_directory(const Location& path) override {
    return guard(real_->sync_directory(path));
  }

  /// Fails with ENOTSUP, as on storage that has no locks.
  Async<std::unique_ptr<stage::File>> lock(const Location& /*path*/) override {
    co_return fail(ENOTSUP);
  }

 protected:
  /// Called with each change before it has started. The change is made only if this awaits it.
  virtual Async<> guard(Async<> change) = 0;
  BackingFileSystem& real() { return *real_; }

 private:
  std::unique_ptr<BackingFileSystem> real_;
  stage::TempFileReceiver receiver_{*this};
};

}  // namespace cistern::fakes

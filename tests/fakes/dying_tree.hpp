// Backing storage that stops answering after a number of changes, as if its worker had been killed.
#pragma once

#include <climits>

#include "common/async/sync.hpp"
#include "tests/fakes/guarded_tree.hpp"

namespace cistern::fakes {

class DyingTree final : public GuardedTree {
 public:
  using GuardedTree::GuardedTree;

  int changes_left = INT_MAX;
  /// The name of a file that cannot be removed.
  std::string stuck;
  /// A larger one cannot be finished.
  uint64_t largest_file = UINT64_MAX;
  /// While set, new files wait for it.
  Signal* stall = nullptr;
  int stalled = 0;
  std::function<void()> after_change = [] {};
  /// It can never exchange names, as NFS cannot.
  bool has_links = true;

  Async<std::unique_ptr<stage::File>> open(const std::string& path, stage::Access access) override {
    if (stall != nullptr) ++stalled;
    while (stall != nullptr) co_await stall->wait();
    co_return co_await if_alive(real().open(path, access));
  }
  Async<> link(const std::string& existing, const std::string& path) override {
    if (!has_links) co_return fail(ENOTSUP);
    co_return co_await GuardedTree::link(existing, path);
  }
  Async<> stamp(const std::string& path, const stage::Info& info) override {
    if (info.kind == stage::Kind::kFile && info.size > largest_file) co_return fail(EDQUOT);
    co_return co_await GuardedTree::stamp(path, info);
  }
  Async<> remove(const std::string& path) override {
    if (name_of(path) == stuck) co_return fail(EACCES).within(quote(path));
    co_return co_await GuardedTree::remove(path);
  }

 private:
  Async<> guard(Async<> change) override { return if_alive(std::move(change)); }

  template <class T>
  Async<T> if_alive(Async<T> change) {
    if (--changes_left < 0) co_return fail(EIO, "dead");
    Result<T> result = co_await change;
    after_change();
    co_return result;
  }
};

}  // namespace cistern::fakes

// Backing storage on which a test can inject faults. The main one is that all changes fail after a
// given number, which leaves the storage as a worker that was killed at that point would.
#pragma once

#include <climits>

#include "common/async/sync.hpp"
#include "tests/fakes/guarded_tree.hpp"

namespace cistern::fakes {

/// Get one from FakeBuffer::make_backing_mortal(), and set its fields. By default it works
/// normally, except that it can neither lock files nor exchange two names, as on some NFS mounts.
class DyingTree final : public GuardedTree {
 public:
  using GuardedTree::GuardedTree;

  /// How many more changes succeed. All later ones fail with EIO. Opening a file counts as a
  /// change, even for reading, and writing to an open file does not.
  int changes_left = INT_MAX;
  /// Removing a file with this name (without its directory) fails with EACCES.
  std::string stuck;
  /// set_attributes() fails with EDQUOT for a file larger than this, so its copy cannot be
  /// finished.
  uint64_t largest_file = UINT64_MAX;
  /// While this is set, open() waits. To end the stall, clear it and then notify the signal.
  Signal* stall = nullptr;
  /// How many calls of open() have had to wait for `stall`.
  int stalled = 0;
  /// Called after each change that `changes_left` has allowed.
  std::function<void()> after_change = [] {};
  /// If false, making a hard link fails with ENOTSUP.
  bool has_links = true;
  /// What close() returns for a file that was opened for writing.
  Status at_close = kDone;
  /// Writes that reach beyond this offset succeed, but store nothing.
  uint64_t forgets_from = UINT64_MAX;
  /// The path of each file that has been created, in order.
  std::vector<std::string> created;

  Async<std::unique_ptr<stage::File>> open(const Location& path, stage::OpenMode access) override {
    if (stall != nullptr) ++stalled;
    while (stall != nullptr) co_await stall->wait();
    CO_TRY_LET(file, co_await if_alive(real().open(path, access)));
    if (access == stage::OpenMode::kCreate) created.push_back(path.text());
    if (access == stage::OpenMode::kRead) co_return std::move(file);
    co_return std::unique_ptr<stage::File>(std::make_unique<Written>(*this, std::move(file)));
  }
  Async<> link(const Location& existing, const Location& path) override {
    if (!has_links) co_return fail(ENOTSUP);
    co_return co_await GuardedTree::link(existing, path);
  }
  Async<> set_attributes(const Location& path, const stage::Info& info) override {
    if (info.kind == stage::Kind::kFile && info.size > largest_file) co_return fail(EDQUOT);
    co_return co_await GuardedTree::set_attributes(path, info);
  }
  Async<> remove(const Location& path) override {
    if (name_of(path) == stuck) co_return fail(EACCES).within(quote(path));
    co_return co_await GuardedTree::remove(path);
  }

 private:
  /// A file that is open for writing. It applies `forgets_from` and `at_close`.
  struct Written final : stage::File {
    Written(DyingTree& owner, std::unique_ptr<File> file) : tree(owner), real(std::move(file)) {}

    Async<size_t> read(uint64_t offset, ByteSpan into) override { return real->read(offset, into); }
    Async<> write(uint64_t offset, ByteView bytes) override {
      return real->write(offset, offset + bytes.size() > tree.forgets_from ? ByteView() : bytes);
    }
    Async<> resize(uint64_t size) override { return real->resize(size); }
    Async<> sync() override { return real->sync(); }
    Async<> close() override {
      CO_TRY(co_await real->close());
      co_return tree.at_close;
    }

    DyingTree& tree;
    std::unique_ptr<File> real;
  };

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

#include "tests/sim/mortal.hpp"

#include "stage/posix_tree.hpp"

namespace cistern::sim {
namespace {

class MortalFile final : public store::DiskFile {
 public:
  MortalFile(Life& life, std::unique_ptr<DiskFile> real) : life_(life), real_(std::move(real)) {}

  Result<size_t> read(uint64_t offset, ByteSpan into) override { return real_->read(offset, into); }
  Status write(uint64_t offset, ByteView bytes) override {
    TRY(life_.step());
    return real_->write(offset, bytes);
  }
  Status punch(uint64_t offset, uint64_t length) override {
    TRY(life_.step());
    return real_->punch(offset, length);
  }
  Status truncate(uint64_t length) override {
    TRY(life_.step());
    return real_->truncate(length);
  }
  void write_behind() override {}
  Status sync() override {
    TRY(life_.step());
    return real_->sync();
  }

 private:
  Life& life_;
  std::unique_ptr<DiskFile> real_;
};

class MortalDisk final : public store::Disk {
 public:
  MortalDisk(Life& life, Disk& real) : life_(life), real_(real) {}

  Result<std::unique_ptr<store::DiskFile>> open(const std::string& name,
                                                store::IfAbsent absent) override {
    if (absent == store::IfAbsent::kCreate) TRY(life_.step());
    TRY_LET(file, real_.open(name, absent));
    return std::unique_ptr<store::DiskFile>(std::make_unique<MortalFile>(life_, std::move(file)));
  }
  Result<Fd> lend(const std::string& name) override { return real_.lend(name); }
  Result<std::vector<std::string>> list() override { return real_.list(); }
  Status rename(const std::string& from, const std::string& to) override {
    TRY(life_.step());
    return real_.rename(from, to);
  }
  Status remove(const std::string& name) override {
    TRY(life_.step());
    return real_.remove(name);
  }
  Status sync() override {
    TRY(life_.step());
    return real_.sync();
  }
  Result<uint64_t> free_bytes() override { return real_.free_bytes(); }

 private:
  Life& life_;
  Disk& real_;
};

}  // namespace

std::unique_ptr<store::Disk> make_mortal_disk(Life& life, store::Disk& disk) {
  return std::make_unique<MortalDisk>(life, disk);
}

class MortalTree::File final : public stage::File {
 public:
  File(MortalTree& tree, std::unique_ptr<stage::File> file)
      : real(std::make_shared<std::unique_ptr<stage::File>>(std::move(file))), tree_(tree) {}

  Async<size_t> read(uint64_t offset, ByteSpan into) override {
    return (*real)->read(offset, into);
  }
  Async<> write(uint64_t offset, ByteView bytes) override {
    return tree_.guard((*real)->write(offset, bytes));
  }
  Async<> resize(uint64_t size) override { return tree_.guard((*real)->resize(size)); }
  Async<> sync() override { return tree_.guard((*real)->sync()); }

  std::shared_ptr<std::unique_ptr<stage::File>> real;

 private:
  MortalTree& tree_;
};

MortalTree::MortalTree(Life& life)
    : GuardedTree(stage::make_posix_tree(life)),
      life_(life),
      at_once_(stage::make_posix_tree(inline_pool_)) {}

void MortalTree::drop_locks() {
  for (const auto& lock : locks_) {
    if (const auto held = lock.lock()) *held = nullptr;
  }
}

Async<std::unique_ptr<stage::File>> MortalTree::open(const std::string& path,
                                                     stage::Access access) {
  if (access == stage::Access::kCreate) CO_TRY(life_.step());
  CO_TRY_LET(file, co_await real().open(path, access));
  co_return std::unique_ptr<stage::File>(std::make_unique<File>(*this, std::move(file)));
}

Async<std::unique_ptr<stage::File>> MortalTree::lock(const std::string& path) {
  // At once, so that no lock is in the hands of a task that will never be resumed.
  CO_TRY(life_.step());
  CO_TRY_LET(file, run_blocking(at_once_->lock(path)));
  auto locked = std::make_unique<File>(*this, std::move(file));
  locks_.emplace_back(locked->real);
  co_return std::unique_ptr<stage::File>(std::move(locked));
}

Async<> MortalTree::guard(Async<> change) {
  CO_TRY(life_.step());
  co_return co_await change;
}

}  // namespace cistern::sim

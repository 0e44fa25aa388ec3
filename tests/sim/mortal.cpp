#include "tests/sim/mortal.hpp"

namespace cistern::sim {
namespace {

class MortalFile final : public store::DiskFile {
 public:
  MortalFile(MortalClock& clock, std::unique_ptr<DiskFile> real)
      : clock_(clock), real_(std::move(real)) {}

  Result<size_t> read(uint64_t offset, ByteSpan into) override { return real_->read(offset, into); }
  Status write(uint64_t offset, ByteView bytes) override {
    TRY(clock_.step());
    return real_->write(offset, bytes);
  }
  Status punch(uint64_t offset, uint64_t length) override {
    TRY(clock_.step());
    return real_->punch(offset, length);
  }
  Status truncate(uint64_t length) override {
    TRY(clock_.step());
    return real_->truncate(length);
  }
  void write_behind() override {}
  Status sync() override {
    TRY(clock_.step());
    return real_->sync();
  }

 private:
  MortalClock& clock_;
  std::unique_ptr<DiskFile> real_;
};

class MortalDisk final : public store::Disk {
 public:
  MortalDisk(MortalClock& clock, Disk& real) : clock_(clock), real_(real) {}

  Result<std::unique_ptr<store::DiskFile>> open(const std::string& name,
                                                store::IfAbsent absent) override {
    if (absent == store::IfAbsent::kCreate) TRY(clock_.step());
    TRY_LET(file, real_.open(name, absent));
    return std::unique_ptr<store::DiskFile>(std::make_unique<MortalFile>(clock_, std::move(file)));
  }
  Result<Fd> open_descriptor(const std::string& name) override {
    return real_.open_descriptor(name);
  }
  Result<std::vector<std::string>> list() override { return real_.list(); }
  Status rename(const std::string& from, const std::string& to) override {
    TRY(clock_.step());
    return real_.rename(from, to);
  }
  Status remove(const std::string& name) override {
    TRY(clock_.step());
    return real_.remove(name);
  }
  Status sync() override {
    TRY(clock_.step());
    return real_.sync();
  }
  Result<uint64_t> free_bytes() override { return real_.free_bytes(); }

 private:
  MortalClock& clock_;
  Disk& real_;
};

}  // namespace

std::unique_ptr<store::Disk> make_mortal_disk(MortalClock& clock, store::Disk& disk) {
  return std::make_unique<MortalDisk>(clock, disk);
}

}  // namespace cistern::sim
